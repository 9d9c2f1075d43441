// Package policy enforces NetworkPolicy for one node's pods, with nftables.
//
// kube-network-policies would need the kernel's packet queue, and stops new connections while its process is away.
// These rules live in the kernel alone, so they hold while the agent restarts.
package policy

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// World is all that the rules depend on.
type World struct {
	Pods       []Pod
	Namespaces map[string]labels.Set
	Policies   []*networkingv1.NetworkPolicy
}

// Pod is one that has addresses of its own.
type Pod struct {
	Namespace string
	Labels    labels.Set
	Addresses []netip.Addr
	// Ports are those that have names.
	Ports []corev1.ContainerPort
	// Local is true on this node.
	Local bool
	// Gone is true for a pod that has left the API but may still run. It stays isolated, and is nobody's peer.
	Gone bool
}

// index finds pods without looking at every one, so that the time to compile grows only as the rules do.
type index map[indexKey][]*Pod

// indexKey stands for the pods of a namespace that have a label. Without a label, it stands for all of them.
type indexKey struct{ namespace, label, value string }

func newIndex(pods []Pod, include func(*Pod) bool) index {
	x := index{}
	for i := range pods {
		pod := &pods[i]
		if !include(pod) {
			continue
		}
		all := indexKey{namespace: pod.Namespace}
		x[all] = append(x[all], pod)
		for label, value := range pod.Labels {
			key := indexKey{pod.Namespace, label, value}
			x[key] = append(x[key], pod)
		}
	}
	return x
}

// selectPods returns the pods of a namespace that match a selector. A nil selector matches all.
func (x index) selectPods(namespace string, selector *metav1.LabelSelector) (selected []*Pod) {
	candidates := x[indexKey{namespace: namespace}]
	if selector == nil {
		return candidates
	}
	for label, value := range selector.MatchLabels {
		if fewer := x[indexKey{namespace, label, value}]; len(fewer) < len(candidates) {
			candidates = fewer
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	matcher := matcherOf(selector)
	for _, pod := range candidates {
		if matcher.Matches(pod.Labels) {
			selected = append(selected, pod)
		}
	}
	return selected
}

// matcherOf matches nothing for a selector that only an older API server would have accepted.
func matcherOf(selector *metav1.LabelSelector) labels.Selector {
	matcher, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return matcher
}
