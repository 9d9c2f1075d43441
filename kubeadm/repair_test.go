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
	"k8s.io/client-go/util/cert"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/version"
)

func podOf(name, tag string) string {
	return fmt.Sprintf("spec:\n  containers:\n  - image: images.example.com/%s:%s\n  hostNetwork: true\n", name, tag)
}

func putPair(t *testing.T, c Cluster, stem string) {
	crt, key, err := cert.GenerateSelfSignedCertKey("example.com", nil, nil)
	require.NoError(t, err)
	put(t, c, stem+".crt", string(crt))
	put(t, c, stem+".key", string(key))
}

// formed has the files of a working control plane, and collects what it says.
func formed(t *testing.T) (Cluster, *strings.Builder) {
	c, said := newCluster(t), new(strings.Builder)
	c.Say = func(format string, args ...any) { fmt.Fprintf(said, format+"\n", args...) }
	c.StopPod = func(_ context.Context, name string) error { c.Say("Stopped %s", name); return nil }
	for _, pod := range StaticPods {
		put(t, c, manifestOf(pod), podOf(pod, "v1.36.3"))
	}
	put(t, c, manifestOf(etcdPod), podOf(etcdPod, "3.6.17-0"))
	putPair(t, c, pkiDir+"/ca")
	require.NoError(t, c.KeepGood())
	return c, said
}

func content(t *testing.T, c Cluster, name string) string {
	data, err := os.ReadFile(c.path(name))
	require.NoError(t, err)
	return string(data)
}

func TestAFileCutAtAnyLengthIsRepairedAndAnEditIsNot(t *testing.T) {
	c, said := formed(t)
	name, whole := manifestOf(apiServerPod), podOf(apiServerPod, "v1.36.3")
	for length := range len(whole) {
		for _, rest := range []string{"", strings.Repeat("\x00", len(whole)-length)} {
			require.NoError(t, os.WriteFile(c.path(name), []byte(whole[:length]+rest), 0o600))
			live, err := c.collect(kubeadmFiles...)
			require.NoError(t, err)
			good, err := c.loadSet(goodSet)
			require.NoError(t, err)
			require.Equal(t, fileSet{name: []byte(whole)}, repairs(live, good), "%d bytes", length)
		}
	}
	require.NoError(t, c.KeepGood(), "which must not take the damaged one")
	put(t, c, manifestOf("kube-scheduler"), podOf("kube-scheduler", "v1.36.4"))
	require.NoError(t, c.Repair(t.Context()))
	assert.Equal(t, whole, content(t, c, name))
	assert.Contains(t, content(t, c, manifestOf("kube-scheduler")), "v1.36.4")
	assert.Equal(t, "Repaired "+name+", which was missing or half written\nStopped kube-apiserver\n", said.String())
}

func TestHalfARenewalIsTakenBackAndAWholeOneIsNot(t *testing.T) {
	c, _ := formed(t)
	old := content(t, c, caCert)
	putPair(t, c, pkiDir+"/ca")
	require.NoError(t, c.Repair(t.Context()))
	assert.NotEqual(t, old, content(t, c, caCert))

	put(t, c, caCert, old)
	require.NoError(t, c.Repair(t.Context()))
	_, err := tls.LoadX509KeyPair(c.path(caCert), c.path(pkiDir+"/ca.key"))
	assert.NoError(t, err)
}

func TestUndoTakesBackAllButEtcd(t *testing.T) {
	c, said := formed(t)
	for range 2 { // A corrected release follows a fallback.
		require.NoError(t, c.BeginUpgrade())
		require.NoError(t, c.FinishUpgrade())
		put(t, c, manifestOf(apiServerPod), podOf(apiServerPod, "v1.37.2"))
		put(t, c, manifestOf(etcdPod), podOf(etcdPod, "3.7.4-0"))
	}
	assert.Zero(t, c.UpgradedTo(), "the old release moves no add-ons")
	assert.True(t, c.Ahead())
	images, err := c.ImagesInUse()
	require.NoError(t, err)
	assert.Subset(t, images, []string{"images.example.com/kube-apiserver:v1.36.3", "images.example.com/kube-apiserver:v1.37.2"})

	require.NoError(t, c.Undo(t.Context()))
	assert.Equal(t, "Stopped kube-apiserver\n", said.String())
	assert.False(t, c.Ahead())
	assert.Equal(t, "v1.36.3", ControlPlaneVersion(c.Root).String())
	assert.Contains(t, content(t, c, manifestOf(etcdPod)), "3.7.4")
}

func TestManifestsOfAnEarlierMinorAreNotKeptForTheNextUpgrade(t *testing.T) {
	for _, finished := range []bool{true, false} {
		c, _ := formed(t)
		require.NoError(t, c.saveSet(beforeSet, fileSet{manifestOf(apiServerPod): []byte(podOf(apiServerPod, "v1.35.4"))}))
		put(t, c, manifestOf(apiServerPod), podOf(apiServerPod, "v1.36.4"))
		if finished {
			require.NoError(t, c.FinishUpgrade())
			assert.Equal(t, c.Release.Version, c.UpgradedTo())
			assert.False(t, c.Ahead())
		}
		require.NoError(t, c.BeginUpgrade())
		assert.Equal(t, "v1.36.4", c.versionBefore().String())
	}
}

func TestOnlyALaterReleaseOnTrialInheritsCheckpoints(t *testing.T) {
	const checkpoint = kubeletDir + "/cpu_manager_state"
	c, _ := formed(t)
	for _, boot := range []struct {
		release     string
		trial, kept bool
	}{
		{"v1.36.3", false, true}, {"v1.36.3", false, true}, {"v1.37.2", true, true}, {"v1.36.3", false, false},
		{"v1.36.2", true, false}, {"v1.36.3", false, false},
	} {
		put(t, c, checkpoint, "{}")
		require.NoError(t, c.RepairKubelet(version.MustParse(boot.release), boot.trial))
		assert.Equal(t, boot.kept, c.exists(checkpoint), boot)
	}
}

func TestATrialStartsWithoutItsSlotsOldKubeletSettings(t *testing.T) {
	fallback, _ := formed(t)
	tried := fallback
	fallback.Slot, tried.Slot = "A", "B"
	for _, c := range []Cluster{fallback, tried} {
		put(t, c, c.kubeletConfig(), "kind: KubeletConfiguration")
	}
	require.NoError(t, fallback.RepairKubelet(version.MustParse("v1.36.3"), false))
	require.NoError(t, tried.RepairKubelet(version.MustParse("v1.36.3-r1"), true))
	assert.True(t, fallback.exists(fallback.kubeletConfig()))
	assert.False(t, tried.exists(tried.kubeletConfig()))
}

func TestEtcdIsWipedOnlyBeforeAnyClientCouldWrite(t *testing.T) {
	c, _ := formed(t)
	put(t, c, etcdMember+"/snap/db", "half")
	require.NoError(t, c.CheckEtcd(false))
	assert.True(t, c.exists(etcdMember), "under running pods")
	require.NoError(t, c.CheckEtcd(true))
	assert.False(t, c.exists(etcdMember))

	for _, done := range []string{etcdStarted, "upload-config"} {
		require.NoError(t, c.updateJournal(func(r *record) { r.Done = []string{done} }))
		put(t, c, etcdMember+"/snap/db", "precious")
		assert.ErrorContains(t, c.CheckEtcd(true), "member/wal is missing; no empty cluster is started in its place, and this node has no backup")
		assert.True(t, c.exists(etcdMember))
	}
}

func TestFileSetOfFormat1Opens(t *testing.T) {
	c := newCluster(t)
	golden, err := os.ReadFile("testdata/fileset-1.json")
	require.NoError(t, err)
	require.NoError(t, durable.WriteFile(c.path(goodSet), golden, 0o600))
	assert.Equal(t, "v1.36.3", ControlPlaneVersion(c.Root).String())
}
