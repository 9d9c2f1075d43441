package encryption

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"monok8s.io/monok8s/internal/kube"
)

// ControlPlanes returns the names of the cluster's control planes, including those that are down.
func ControlPlanes(ctx context.Context, client *kube.Client) (names []string, err error) {
	nodes, err := client.Nodes().List(ctx, metav1.ListOptions{LabelSelector: kube.LabelControlPlane})
	if err != nil {
		return nil, err
	}
	for _, node := range nodes.Items {
		names = append(names, node.Name)
	}
	return names, nil
}

// IsLoaded reports whether an API server works with a file's content. It looks for a new one once a minute.
func IsLoaded(ctx context.Context, server *kube.Client, file []byte) (bool, error) {
	metrics, err := server.Get(ctx, "/metrics")
	return bytes.Contains(metrics, fmt.Appendf(nil, `hash="sha256:%x"`, sha256.Sum256(file))), err
}

// Rewrite stores every Secret again. An API server does so, even without a change, for one that has another key.
func Rewrite(ctx context.Context, admin *kube.Client) error {
	for options := (metav1.ListOptions{Limit: 20}); ; {
		page, err := admin.Secrets("").List(ctx, options)
		if err != nil {
			return err
		}
		for _, secret := range page.Items {
			_, err := admin.Secrets(secret.Namespace).Patch(ctx, secret.Name, types.MergePatchType, []byte("{}"),
				metav1.PatchOptions{})
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("rewriting the Secret %s/%s: %w", secret.Namespace, secret.Name, err)
			}
		}
		if page.Continue == "" {
			return nil
		}
		options.Continue = page.Continue
	}
}
