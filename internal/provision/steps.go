package provision

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
)

// NodesWithoutStep names the Nodes of a label selector that are down, or whose agent has not run a step. Nodes that run
// no monok8s are left out.
func NodesWithoutStep(ctx context.Context, admin *kube.Client, selector, step string) (names []string, err error) {
	nodes, err := admin.Nodes().List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	mirrors, err := admin.Configs("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, node := range nodes.Items {
		i := slices.IndexFunc(mirrors.Items, func(m v1alpha1.MonoKSConfig) bool { return m.Name == node.Name })
		if i >= 0 && (kube.IsDown(&node) || !slices.Contains(mirrors.Items[i].Status.AppliedSteps, step)) {
			names = append(names, node.Name)
		}
	}
	return names, nil
}
