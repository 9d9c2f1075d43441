// Package taint reads a taint as kubectl writes it: key:Effect or key=value:Effect.
package taint

import (
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"monok8s.io/monok8s/api/v1alpha1"
)

var effects = []corev1.TaintEffect{
	corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute,
}

// Parse parses a taint, and refuses one that a node's config may not ask for.
func Parse(text string) (corev1.Taint, error) {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	t := corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
	switch {
	case !slices.Contains(effects, t.Effect):
		return t, errors.New("must end in :NoSchedule, :PreferNoSchedule or :NoExecute")
	case len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) > 0:
		return t, errors.New("must start with a key, or key=value, as a label would have them")
	case key == v1alpha1.TaintBootstrap || strings.HasPrefix(key, "node.kubernetes.io/"):
		return t, errors.New("has a key that the cluster sets and lifts by itself")
	}
	return t, nil
}
