package kubeadm

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/reserve"
	"monok8s.io/monok8s/kubeadm/state"
)

func readText(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// parseDocuments reads YAML with the parser that kubeadm uses.
func parseDocuments(t *testing.T, text string) (documents []any) {
	for part := range strings.SplitSeq(text, "\n---\n") {
		var document any
		require.NoError(t, yaml.UnmarshalStrict([]byte(part), &document))
		documents = append(documents, document)
	}
	return documents
}

// allInput writes kubeadm's three inputs and its pod patches, and returns their documents.
func allInput(t *testing.T, r runner) (documents []any) {
	for _, in := range []input{initInput, joinInput, upgradeInput} {
		file, err := r.writeInput(in)
		require.NoError(t, err)
		text := strings.ReplaceAll(readText(t, file), string(r.cluster.Root), "")
		documents = append(documents, parseDocuments(t, text)...)
	}
	for _, file := range r.cluster.Root.Glob(r.cluster.Root.Name(r.patchDir()) + "/*") {
		target := strings.TrimSuffix(filepath.Base(file), ".json")
		documents = append(documents, parseDocuments(t, target+": "+readText(t, file))...)
	}
	return documents
}

func TestKubeadmGetsTheSettingsOfTheGoldenFiles(t *testing.T) {
	var cases map[string]struct {
		Spec     json.RawMessage
		EtcdArgs []arg
		Others   bool
	}
	require.NoError(t, yaml.UnmarshalStrict([]byte(readText(t, "testdata/input/cases.yaml")), &cases))
	require.NotEmpty(t, cases)
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := Cluster{Root: state.Root(t.TempDir()), Release: someRelease, Spec: v1alpha1.MonoKSConfigSpec{
				NodeName: "edge-1", APIServerAdvertiseAddress: "192.0.2.10", ClusterRole: v1alpha1.RoleControlPlane,
				ClusterName: "home", ClusterDomain: "cluster.local",
				PodSubnet: "10.244.0.0/16", ServiceSubnet: "10.96.0.0/12",
				ContainerRuntimeEndpoint: "unix:///run/cri.sock", AllowSchedulingOnControlPlane: new(true),
			}}
			require.NoError(t, yaml.UnmarshalStrict(test.Spec, &c.Spec))
			require.NoError(t, c.journal().SetOthers(test.Others))
			want := parseDocuments(t, readText(t, "testdata/input/"+name+".yaml"))
			assert.ElementsMatch(t, want, allInput(t, runner{cluster: c, etcdArgs: test.EtcdArgs}))
		})
	}
}

func TestTheKubeletHoldsBackAShareOfTheMachine(t *testing.T) {
	c := newCluster(t)
	for size, want := range map[reserve.Machine]reservations{
		{Memory: 1 << 30, CPUs: 1}:   {CPU: "60m", Memory: "200Mi", Disk: "256Mi", PIDs: "1000"},
		{Memory: 64 << 30, CPUs: 16}: {CPU: "210m", Memory: "1024Mi", Disk: "256Mi", PIDs: "1000"},
	} {
		c.Size = size
		assert.Equal(t, want, c.runner().kubeletConfiguration().SystemReserved)
		assert.Equal(t, min(size.Memory>>19, 65536), c.runner().kubeletConfiguration().PodPidsLimit)
	}
	c.Spec.SharedKernel = true
	assert.Zero(t, c.runner().kubeletConfiguration().SystemReserved)
}
