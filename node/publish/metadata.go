//go:build linux

package publish

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
)

// These annotations list the keys that came from the config. Only those are removed from the Node when they leave it.
const (
	ownLabels      = "monok8s.io/config-labels"
	ownAnnotations = "monok8s.io/config-annotations"
)

// releaseAnnotation is the node's committed version, for other nodes to see.
const releaseAnnotation = "monok8s.io/release"

// patchMetadata returns the change that gives a Node the config's labels and annotations.
func patchMetadata(node metav1.ObjectMeta, labels, annotations map[string]string) kube.MetadataPatch {
	wanted := map[string]string{ownLabels: keyList(labels), ownAnnotations: keyList(annotations)}
	maps.Copy(wanted, annotations)
	return kube.MetadataPatch{
		Labels:      mergePatch(node.Labels, labels, node.Annotations[ownLabels]),
		Annotations: mergePatch(node.Annotations, wanted, node.Annotations[ownAnnotations]),
	}
}

func keyList(m map[string]string) string { return strings.Join(slices.Sorted(maps.Keys(m)), ",") }

// mergePatch sets the keys of want that differ, and removes those of the list owned that want lacks.
func mergePatch(have, want map[string]string, owned string) map[string]*string {
	patch := map[string]*string{}
	for key := range strings.SplitSeq(owned, ",") {
		_, had := have[key]
		if _, wanted := want[key]; had && !wanted {
			patch[key] = nil
		}
	}
	for key, value := range want {
		if old, had := have[key]; !had || old != value {
			patch[key] = &value
		}
	}
	return patch
}
