package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/upgrade/turn"
)

// Removed says which parts of a node were found and removed.
type Removed struct {
	EtcdMember bool `json:"etcdMember"`
	Node       bool `json:"node"`
	Config     bool `json:"config"`
}

// Remove takes a node out of the cluster: its etcd member first, then its Node and its MonoKSConfig. It may be run
// again after a failure. Without force the node must be down.
func Remove(ctx context.Context, admin *kube.Client, name string, force bool) (r Removed, err error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return r, fmt.Errorf("%q is not a node's name", name)
	}
	planes, err := controlPlanes(ctx, admin)
	if err != nil {
		return r, err
	}
	node, err := admin.Nodes().Get(ctx, name, metav1.GetOptions{})
	r.Node = err == nil
	if err != nil && !apierrors.IsNotFound(err) {
		return r, err
	}
	if r.Node && !kube.IsDown(node) && !force {
		return r, fmt.Errorf("%s is Ready; drain it, switch it off and wait a minute, or give --force", name)
	}
	others := slices.DeleteFunc(slices.Clone(planes), func(p controlPlane) bool { return p.node.Name == name })
	if len(others) == 0 {
		return r, fmt.Errorf("%s is the only control plane that is Ready", name)
	}
	// A Node that has just died is still Ready, so ask the control plane that the others see as healthy.
	slices.SortStableFunc(others, func(a, b controlPlane) int {
		return seenDownBy(others, a.node.Name) - seenDownBy(others, b.node.Name)
	})
	members := others[0].mirror.Status.ControlPlane.EtcdMembers
	r.EtcdMember = slices.ContainsFunc(members, func(m v1alpha1.EtcdMember) bool { return m.Name == name })
	if r.EtcdMember || r.Node && kube.IsControlPlane(node) {
		if err := removeMember(ctx, admin, others[0].node.Name, name); err != nil {
			return r, fmt.Errorf("taking %s out of etcd: %w", name, err)
		}
	}
	mirrors, err := mirrorsOf(ctx, admin, name)
	if err != nil {
		return r, err
	}
	r.Config = len(mirrors) > 0
	if r == (Removed{}) {
		return r, fmt.Errorf("the cluster has no node and no etcd member named %s", name)
	}
	if r.Node {
		if err := deleteNode(ctx, admin, node); err != nil {
			return r, err
		}
	}
	for _, mirror := range mirrors {
		err = errors.Join(err, admin.Configs(mirror.Namespace).Delete(ctx, name, metav1.DeleteOptions{}))
	}
	return r, err
}

// deleteNode leaves a mark, without which a node that still runs would bring its Node back.
func deleteNode(ctx context.Context, admin *kube.Client, node *corev1.Node) error {
	if err := admin.MarkRemoved(ctx, node); err != nil {
		return err
	}
	if err := admin.Nodes().Delete(ctx, node.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	return admin.MarkRemoved(ctx, node) // The kubelet may have made the Node the mark's owner again meanwhile.
}

// seenDownBy counts the control planes that see a member as down.
func seenDownBy(planes []controlPlane, name string) (count int) {
	for _, p := range planes {
		if slices.ContainsFunc(p.mirror.Status.ControlPlane.EtcdMembers, func(m v1alpha1.EtcdMember) bool {
			return m.Name == name && !m.Healthy
		}) {
			count++
		}
	}
	return count
}

// removeMember asks a control plane to remove an etcd member, because only control planes have a certificate for etcd.
func removeMember(ctx context.Context, admin *kube.Client, helper, name string) error {
	if err := admin.Annotate(ctx, helper, kube.Annotations{turn.RemoveMember: name, turn.RemoveFailed: ""}); err != nil {
		return err
	}
	err := retry.Every(500*time.Millisecond).Do(ctx, func() error {
		node, err := admin.Nodes().Get(ctx, helper, metav1.GetOptions{})
		switch {
		case err != nil:
			return err
		case node.Annotations[turn.RemoveMember] != "":
			return fmt.Errorf("the agent of %s has not answered", helper)
		case node.Annotations[turn.RemoveFailed] != "":
			return retry.Permanent(errors.New(node.Annotations[turn.RemoveFailed]))
		}
		return nil
	})
	if err != nil {
		// Withdraw the request. Otherwise that control plane could carry it out later, perhaps on a new node of the
		// same name.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		return errors.Join(err, admin.Annotate(ctx, helper, kube.Annotations{turn.RemoveMember: "", turn.RemoveFailed: ""}))
	}
	return nil
}
