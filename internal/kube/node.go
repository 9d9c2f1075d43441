package kube

import (
	"context"
	"fmt"
	"net/netip"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// LabelControlPlane marks a control plane. A node can't set it for itself.
const LabelControlPlane = "node-role.kubernetes.io/control-plane"

// IsControlPlane reports whether a Node has LabelControlPlane.
func IsControlPlane(node *corev1.Node) bool {
	_, ok := node.Labels[LabelControlPlane]
	return ok
}

// IsDown reports whether a Node has a Ready condition that is not True.
func IsDown(node *corev1.Node) bool {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status != corev1.ConditionTrue
		}
	}
	return false
}

// AddressOf returns a Node's first internal address, or "".
func AddressOf(node *corev1.Node) string {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address
		}
	}
	return ""
}

// AddressIn returns a Node's internal address of one IP family. It is not valid if the Node has none.
func AddressIn(node *corev1.Node, ipv4 bool) netip.Addr {
	for _, given := range node.Status.Addresses {
		address, err := netip.ParseAddr(given.Address)
		if err == nil && given.Type == corev1.NodeInternalIP && address.Is4() == ipv4 {
			return address
		}
	}
	return netip.Addr{}
}

// NewNodeInformer returns an informer of all Nodes, not yet running. To save memory,
// it drops all of a Node's status but the addresses, the kubelet's version and
// the Ready condition.
func (c *Client) NewNodeInformer() cache.SharedIndexInformer {
	return Trim(NewInformer(c.Nodes(), &corev1.Node{}, ""), func(node *corev1.Node) {
		slim := corev1.NodeStatus{
			Addresses: node.Status.Addresses,
			NodeInfo:  corev1.NodeSystemInfo{KubeletVersion: node.Status.NodeInfo.KubeletVersion},
		}
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady {
				slim.Conditions = []corev1.NodeCondition{{Type: condition.Type, Status: condition.Status}}
			}
		}
		node.Status, node.ManagedFields = slim, nil
	})
}

// annotationRemoved has the UID of a Node that `ctl node remove` has deleted. It is on the node's Lease, which is the
// only object besides the Node that a node may read and that can outlive it.
const annotationRemoved = "monok8s.io/removed"

// MarkRemoved tells a node that its Node is deleted on purpose.
func (c *Client) MarkRemoved(ctx context.Context, node *corev1.Node) error {
	leases := c.Leases(corev1.NamespaceNodeLease)
	// Without its owner, the Lease is not deleted with the Node.
	patch := fmt.Appendf(nil, `{"metadata": {"ownerReferences": null, "annotations": {%q: %q}}}`,
		annotationRemoved, node.UID)
	_, err := leases.Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		object := metav1.ObjectMeta{Name: node.Name, Annotations: map[string]string{annotationRemoved: string(node.UID)}}
		_, err = leases.Create(ctx, &coordinationv1.Lease{ObjectMeta: object}, metav1.CreateOptions{})
	}
	return err
}

// WasRemoved reports whether MarkRemoved was called for a Node. Without a UID, any Node of that name counts.
func (c *Client) WasRemoved(ctx context.Context, node *corev1.Node) (bool, error) {
	lease, err := c.Leases(corev1.NamespaceNodeLease).Get(ctx, node.Name, metav1.GetOptions{})
	if err != nil {
		return false, ignoreNotFound(err)
	}
	uid, marked := lease.Annotations[annotationRemoved]
	return marked && (node.UID == "" || uid == string(node.UID)), nil
}
