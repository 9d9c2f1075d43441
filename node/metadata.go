package node

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These annotations list the keys that came from the config, so that one taken
// out of it is taken off the Node, and nobody else's is.
const (
	ownLabels      = "monok8s.io/config-labels"
	ownAnnotations = "monok8s.io/config-annotations"
)

// releaseAnnotation is the node's committed version, for other nodes to see.
const releaseAnnotation = "monok8s.io/release"

// metadataPatch is the metadata of a JSON merge patch. A nil value removes its key.
type metadataPatch struct {
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
}

func (p metadataPatch) empty() bool { return len(p.Labels)+len(p.Annotations) == 0 }

// patchMetadata returns the change that gives a Node the config's labels and annotations.
func patchMetadata(node metav1.ObjectMeta, labels, annotations map[string]string) metadataPatch {
	wanted := map[string]string{ownLabels: keyList(labels), ownAnnotations: keyList(annotations)}
	maps.Copy(wanted, annotations)
	return metadataPatch{
		Labels:      changes(node.Labels, labels, node.Annotations[ownLabels]),
		Annotations: changes(node.Annotations, wanted, node.Annotations[ownAnnotations]),
	}
}

func keyList(m map[string]string) string { return strings.Join(slices.Sorted(maps.Keys(m)), ",") }

func changes(have, want map[string]string, owned string) map[string]*string {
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
