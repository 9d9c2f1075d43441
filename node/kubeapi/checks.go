//go:build linux

package kubeapi

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/node/host"
)

// ServerReady returns nil if the client's API server is ready. That includes its etcd.
func ServerReady(ctx context.Context, client *kube.Client) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	_, err := client.Get(ctx, "/readyz")
	if apierrors.IsInternalError(err) {
		return errors.New("the API server is up but not ready") // Its own answer lists fifty checks.
	} else if err != nil {
		return fmt.Errorf("the API server doesn't answer: %w", err)
	}
	return nil
}

// NodeReady returns nil if a Node is Ready. A condition that the kubelet of an earlier boot wrote doesn't count.
func NodeReady(ctx context.Context, client *kube.Client, name, bootID string) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	node, err := client.Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type != corev1.NodeReady || node.Status.NodeInfo.BootID != bootID {
			continue
		}
		if condition.Status != corev1.ConditionTrue {
			return fmt.Errorf("the kubelet is not ready: %s", condition.Message)
		}
		return nil
	}
	return errors.New("the kubelet has not reported in this boot; see `ctl logs kubelet`")
}
