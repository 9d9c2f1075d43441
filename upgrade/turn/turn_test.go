package turn

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/version"
)

func TestAnnotationsOfRevision4AreReadAndWritten(t *testing.T) {
	golden, err := os.ReadFile("testdata/annotations-4.yaml")
	require.NoError(t, err)
	var stored, written corev1.Node
	require.NoError(t, yaml.Unmarshal(golden, &stored.Annotations))
	mark, _ := Marked.Get(&stored)
	assert.True(t, mark.Cordoned && mark.Drained)

	written.Annotations = map[string]string{
		Upgrading: "true", AddonsOrdered: "v1.37.2", AddonsDone: "v1.36.3", RemoveMember: "cp-2", RemoveFailed: "no quorum",
	}
	Marked.Set(&written, Mark{"default/up-cp-1", metav1.Unix(1_800_000_000, 0), true, true})
	Requested.Set(&written, Request{Key: "by-hand-1", Version: version.MustParse("v1.36.3-r1")})
	Answered.Set(&written, Answer{"by-hand-1", "too far", true})
	assert.Equal(t, stored.Annotations, written.Annotations)
}

func TestWhenEtcdCanSpareAMember(t *testing.T) {
	// The first is the one to go. + is well, - is down, and ? is a learner that is down.
	for members, want := range map[string]bool{
		"+": true, "++": true, "+-": false, "+++": true, "++-": false, "-++": true, "++?": true,
		"+++-": false, "++++-": true, "+++--": false,
	} {
		var list []v1alpha1.EtcdMember
		for i, state := range members {
			list = append(list, v1alpha1.EtcdMember{Name: string(rune('a' + i)), Healthy: state == '+', Learner: state == '?'})
		}
		assert.Equal(t, want, KeepsQuorum(list, "a") == nil, members)
	}
}
