package rollout

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/taint"
)

// syncTaints sets the taints of the node's config, and removes those that it set before and that are no longer wanted.
// It doesn't touch taints that others have set. The bootstrap taint is removed in the same write or a later one, so no
// pod is scheduled in between.
func (n *node) syncTaints() {
	if n.mirror == nil {
		return
	}
	record := n.Annotations[v1alpha1.AnnotationTaints]
	before := strings.Split(record, ",")
	taints := slices.DeleteFunc(slices.Clone(n.Spec.Taints), func(t corev1.Taint) bool {
		if t.Key == v1alpha1.TaintBootstrap {
			return !n.version.IsZero() && !n.upgradeDue && !n.hasTurn()
		}
		return slices.Contains(before, t.ToString()) &&
			!slices.ContainsFunc(n.mirror.Spec.NodeTaints, func(text string) bool {
				wanted, _ := taint.Parse(text) // One that can't be read matches none.
				return wanted.ToString() == t.ToString()
			})
	})
	var ours []string
	for _, text := range n.mirror.Spec.NodeTaints {
		wanted, err := taint.Parse(text)
		if err != nil || slices.Contains(ours, wanted.ToString()) {
			continue
		}
		absent := !slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&wanted) })
		if absent {
			taints = append(taints, wanted)
		}
		if absent || slices.Contains(before, wanted.ToString()) {
			ours = append(ours, wanted.ToString())
		}
	}
	if !slices.Equal(taints, n.Spec.Taints) {
		n.edit().Spec.Taints = taints
	}
	n.annotate(v1alpha1.AnnotationTaints, strings.Join(ours, ","))
}
