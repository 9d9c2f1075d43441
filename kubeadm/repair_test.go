package kubeadm

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/state"
)

func podOf(name, tag string) string {
	return fmt.Sprintf("spec:\n  containers:\n  - image: images.example.com/%s:%s\n  hostNetwork: true\n", name, tag)
}

func putPair(t *testing.T, c Cluster, stem string) {
	set, err := keys.New()
	require.NoError(t, err)
	put(t, c, stem+".crt", string(set["ca.crt"]))
	put(t, c, stem+".key", string(set["ca.key"]))
}

// formed returns a node with the files of a working control plane, and its console.
func formed(t *testing.T) (Cluster, *strings.Builder) {
	c, said := newCluster(t), new(strings.Builder)
	c.Say = func(format string, args ...any) { fmt.Fprintf(said, format+"\n", args...) }
	c.StopPod = func(_ context.Context, name string) error { c.Say("Stopped %s", name); return nil }
	for _, pod := range state.StaticPods {
		put(t, c, state.Manifest(pod), podOf(pod, "v1.36.3"))
	}
	put(t, c, state.Manifest(state.EtcdPod), podOf(state.EtcdPod, "3.6.17-0"))
	putPair(t, c, state.PKIDir+"/ca")
	require.NoError(t, c.Repair().SaveGoodFiles())
	return c, said
}

func content(t *testing.T, c Cluster, name string) string {
	data, err := os.ReadFile(c.Root.Path(name))
	require.NoError(t, err)
	return string(data)
}

func TestAFileCutAtAnyLengthIsRepairedAndAnEditIsNot(t *testing.T) {
	c, said := formed(t)
	name, whole := state.Manifest(state.APIServerPod), podOf(state.APIServerPod, "v1.36.3")
	for length := range len(whole) {
		for _, rest := range []string{"", strings.Repeat("\x00", len(whole)-length)} {
			require.NoError(t, os.WriteFile(c.Root.Path(name), []byte(whole[:length]+rest), 0o600))
			live, err := c.Root.ReadFiles(kubeadmFiles...)
			require.NoError(t, err)
			good, err := c.Root.LoadSet(state.GoodSet)
			require.NoError(t, err)
			require.Equal(t, state.FileSet{name: []byte(whole)}, neededRepairs(live, good), "%d bytes", length)
		}
	}
	require.NoError(t, c.Repair().SaveGoodFiles(), "which must not take the damaged one")
	put(t, c, state.Manifest("kube-scheduler"), podOf("kube-scheduler", "v1.36.4"))
	require.NoError(t, c.Repair().Run(t.Context()))
	assert.Equal(t, whole, content(t, c, name))
	assert.Contains(t, content(t, c, state.Manifest("kube-scheduler")), "v1.36.4")
	assert.Equal(t, "Repaired "+name+", which was missing or half written\nStopped kube-apiserver\n", said.String())
}

func TestHalfARenewalIsTakenBackAndAWholeOneIsNot(t *testing.T) {
	c, _ := formed(t)
	old := content(t, c, state.CACert)
	putPair(t, c, state.PKIDir+"/ca")
	require.NoError(t, c.Repair().Run(t.Context()))
	assert.NotEqual(t, old, content(t, c, state.CACert))

	put(t, c, state.CACert, old)
	require.NoError(t, c.Repair().Run(t.Context()))
	_, err := tls.LoadX509KeyPair(c.Root.Path(state.CACert), c.Root.Path(state.PKIDir+"/ca.key"))
	assert.NoError(t, err)
}

func TestUndoTakesBackAllButEtcd(t *testing.T) {
	c, said := formed(t)
	for range 2 { // A corrected release follows a fallback.
		require.NoError(t, c.Upgrade().Begin())
		require.NoError(t, c.Upgrade().Finish())
		put(t, c, state.Manifest(state.APIServerPod), podOf(state.APIServerPod, "v1.37.2"))
		put(t, c, state.Manifest(state.EtcdPod), podOf(state.EtcdPod, "3.7.4-0"))
	}
	assert.Zero(t, c.Upgrade().UpgradedTo(), "the old release moves no add-ons")
	assert.True(t, c.Upgrade().Ahead())
	images, err := c.Root.ImagesInUse()
	require.NoError(t, err)
	assert.Subset(t, images, []string{someRelease.Images.APIServer, "images.example.com/kube-apiserver:v1.37.2"})

	require.NoError(t, c.Upgrade().Undo(t.Context()))
	assert.Equal(t, "Stopped kube-apiserver\n", said.String())
	assert.False(t, c.Upgrade().Ahead())
	assert.Equal(t, "v1.36.3", c.Root.ControlPlaneVersion().String())
	assert.Contains(t, content(t, c, state.Manifest(state.EtcdPod)), "3.7.4")
}

func TestManifestsOfAnEarlierMinorAreNotKeptForTheNextUpgrade(t *testing.T) {
	for _, finished := range []bool{true, false} {
		c, _ := formed(t)
		earlier := state.FileSet{state.Manifest(state.APIServerPod): []byte(podOf(state.APIServerPod, "v1.35.4"))}
		require.NoError(t, c.Root.SaveSet(state.BeforeUpgradeSet, earlier))
		put(t, c, state.Manifest(state.APIServerPod), podOf(state.APIServerPod, "v1.36.4"))
		if finished {
			require.NoError(t, c.Upgrade().Finish())
			assert.Equal(t, c.Release.Version, c.Upgrade().UpgradedTo())
			assert.False(t, c.Upgrade().Ahead())
		}
		require.NoError(t, c.Upgrade().Begin())
		assert.Equal(t, "v1.36.4", c.Upgrade().versionBefore().String())
	}
}

func TestOnlyALaterReleaseOnTrialInheritsCheckpoints(t *testing.T) {
	const checkpoint = state.KubeletDir + "/cpu_manager_state"
	c, _ := formed(t)
	for _, boot := range []struct {
		release     string
		trial, kept bool
	}{
		{"v1.36.3", false, true}, {"v1.36.3", false, true}, {"v1.37.2", true, true}, {"v1.36.3", false, false},
		{"v1.36.2", true, false}, {"v1.36.3", false, false},
	} {
		put(t, c, checkpoint, "{}")
		require.NoError(t, c.Kubelet().Repair(version.MustParse(boot.release), boot.trial))
		assert.Equal(t, boot.kept, c.Root.Exists(checkpoint), boot)
	}
}

func TestATrialStartsWithoutItsSlotsOldKubeletSettings(t *testing.T) {
	fallback, _ := formed(t)
	tried := fallback
	fallback.Slot, tried.Slot = "A", "B"
	for _, c := range []Cluster{fallback, tried} {
		put(t, c, c.Root.Name(c.Kubelet().configPath()), "kind: KubeletConfiguration")
	}
	require.NoError(t, fallback.Kubelet().Repair(version.MustParse("v1.36.3"), false))
	require.NoError(t, tried.Kubelet().Repair(version.MustParse("v1.36.3-r1"), true))
	assert.True(t, fallback.Root.Exists(fallback.Root.Name(fallback.Kubelet().configPath())))
	assert.False(t, tried.Root.Exists(tried.Root.Name(tried.Kubelet().configPath())))
}

func TestEtcdIsWipedOnlyBeforeAnyClientCouldWrite(t *testing.T) {
	c, _ := formed(t)
	put(t, c, state.EtcdDir+"/member"+"/snap/db", "half")
	require.NoError(t, c.Repair().CheckEtcdData(false))
	assert.True(t, c.Root.Exists(state.EtcdDir+"/member"), "under running pods")
	require.NoError(t, c.Repair().CheckEtcdData(true))
	assert.False(t, c.Root.Exists(state.EtcdDir+"/member"))

	for _, done := range []string{state.PhaseEtcdStarted, "upload-config"} {
		require.NoError(t, c.journal().Update(func(r *state.Record) { r.Done = []string{done} }))
		put(t, c, state.EtcdDir+"/member"+"/snap/db", "precious")
		assert.ErrorContains(t, c.Repair().CheckEtcdData(true),
			"member/wal is missing; no empty cluster is started in its place, and this node has no backup")
		assert.True(t, c.Root.Exists(state.EtcdDir+"/member"))
	}
}

func TestFileSetOfFormat1Opens(t *testing.T) {
	c := newCluster(t)
	golden, err := os.ReadFile("testdata/fileset-1.json")
	require.NoError(t, err)
	require.NoError(t, durable.WriteFile(c.Root.Path(state.GoodSet), golden, 0o600))
	assert.Equal(t, "v1.36.3", c.Root.ControlPlaneVersion().String())
}
