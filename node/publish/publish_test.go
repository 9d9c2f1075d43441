//go:build linux

package publish

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/status"
)

func TestManifestsWaitUntilNoNodeLacksTheirImagesAndNoControlPlaneIsAhead(t *testing.T) {
	for _, c := range []struct {
		release      string
		controlPlane bool
		want         string
	}{
		{"v1.36.3", false, "other"},
		{"v1.36.3-r1", true, ""},
		{"v1.36.3-r2", false, ""},
		{"v1.36.3-r2", true, "other"},
		{"", false, ""},
	} {
		other := &corev1.Node{}
		other.Name, other.Annotations = "other", map[string]string{releaseAnnotation: c.release}
		if c.controlPlane {
			other.Labels = map[string]string{kube.LabelControlPlane: ""}
		}
		assert.Equal(t, c.want, blockingNode([]*corev1.Node{other}, "self", version.MustParse("v1.36.3-r1")), c)
	}
}

func TestOnlyTheConfigsOwnLabelsAreRemoved(t *testing.T) {
	node := metav1.ObjectMeta{
		Labels:      map[string]string{"dropped": "1", "kept": "1", "theirs": "1"},
		Annotations: map[string]string{ownLabels: "dropped,kept", ownAnnotations: ""},
	}
	assert.True(t, patchMetadata(node, map[string]string{"dropped": "1", "kept": "1"}, nil).Empty())
	labels, annotations := map[string]string{"kept": "1", "added": ""}, map[string]string{"rack": "2"}
	patch, err := json.Marshal(patchMetadata(node, labels, annotations))
	require.NoError(t, err)
	assert.JSONEq(t, `{
		"labels": {"dropped": null, "added": ""},
		"annotations": {"rack": "2", "monok8s.io/config-labels": "added,kept", "monok8s.io/config-annotations": "rack"}
	}`, string(patch))
}

func TestTheOldVersionIsPublishedDuringATrial(t *testing.T) {
	report := status.Report{Version: "v1.36.3-r1", Slot: "B", SlotA: "v1.36.3", SlotB: "v1.36.3-r1", Trial: true}
	assert.Equal(t, "v1.36.3", committedVersion(report))
	report.Trial = false
	assert.Equal(t, "v1.36.3-r1", committedVersion(report))
}
