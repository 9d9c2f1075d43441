package kube

import (
	corev1 "k8s.io/api/core/v1"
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

// NewNodeInformer returns an informer of all Nodes, not yet running. To save memory,
// it drops all of a Node's status but the addresses, the kubelet's version and
// the Ready condition.
func (c *Client) NewNodeInformer() cache.SharedIndexInformer {
	informer := NewInformer(c.Nodes(), &corev1.Node{}, "")
	_ = informer.SetTransform(func(object any) (any, error) { // It fails only on a running informer.
		if node, ok := object.(*corev1.Node); ok {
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
		}
		return object, nil
	})
	return informer
}
