package kubeadm

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/testkit/fakeapi"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/state"
)

const token = "abcdef.0123456789abcdef"

var someRelease = manifest.Kubernetes{Version: version.MustParse("v1.36.3"), Images: manifest.Images{
	APIServer: "images.example.com/kube-apiserver:v1.36.3",
	Etcd:      "images.example.com/etcd:3.6.17-0",
	CoreDNS:   "images.example.com/coredns/coredns:v1.14.2",
}}

// newCluster returns a node whose kubeadm is a script. That records its arguments, makes a CA, and fails in the
// phase that the file "fail" names.
func newCluster(t *testing.T) Cluster {
	c := Cluster{Root: state.Root(t.TempDir()), Tools: SystemTools(), Log: io.Discard, Release: someRelease}
	c.Spec = v1alpha1.MonoKSConfigSpec{
		NodeName: "edge-1", APIServerAdvertiseAddress: "192.0.2.10", ClusterRole: v1alpha1.RoleControlPlane,
		ClusterName: "home", ClusterDomain: "cluster.local", PodSubnet: "10.244.0.0/16", ServiceSubnet: "10.96.0.0/12",
		APIServerEndpoint: "k8s.example.com", SubjectAltNames: []string{"a.example.com"}, BootstrapToken: token,
		KubeProxyNodePortAddresses: []string{"192.0.2.0/24"}, CNIPlugin: v1alpha1.CNINone, SlowHardware: true,
		AllowSchedulingOnControlPlane: new(true), EnableControlAgent: new(true),
	}
	c.Tools.Connect = fakeapi.New().Connect
	set, err := keys.New()
	require.NoError(t, err)
	put(t, c, "pki/ca.crt", string(set.CA()))
	put(t, c, "pki/ca.key", string(set["ca.key"]))
	put(t, c, "/usr/bin/kubeadm", `#!/bin/sh
cd `+string(c.Root)+`
echo "$*" >> calls
case "$*" in *" certs "*) mkdir -p etc/kubernetes && cp -r pki etc/kubernetes; esac
! grep -qsx "$3" fail
`)
	put(t, c, "calls", "")
	return c
}

func put(t *testing.T, c Cluster, name, content string) {
	require.NoError(t, durable.WriteFile(c.Root.Path(name), []byte(content), 0o755))
}

// phasesRun returns the phases that kubeadm has run since the last call.
func phasesRun(t *testing.T, c Cluster) (phases []string) {
	calls, err := os.ReadFile(c.Root.Path("calls"))
	require.NoError(t, err)
	assert.NotContains(t, string(calls), token)
	for call := range strings.Lines(string(calls)) {
		phases = append(phases, strings.Fields(call)[2])
	}
	put(t, c, "calls", "")
	return phases
}

func TestInterruptedInitRedoesOnlyItsLastPhase(t *testing.T) {
	c := newCluster(t)
	put(t, c, "fail", "kubeconfig")
	require.ErrorContains(t, c.Setup().WriteFiles(t.Context()), "phase kubeconfig")
	assert.Equal(t, []string{"preflight", "certs", "kubeconfig"}, phasesRun(t, c))

	put(t, c, "fail", "")
	put(t, c, state.PKIDir+"/ca.crt", "whole")
	put(t, c, state.AdminKubeconfig, "half writ")
	require.NoError(t, c.Setup().WriteFiles(t.Context()))
	assert.Equal(t, []string{"kubeconfig", "etcd", "control-plane", "kubelet-start"}, phasesRun(t, c))
	assert.FileExists(t, c.Root.Path(state.PKIDir+"/ca.crt"))
	assert.NoFileExists(t, c.Root.Path(state.AdminKubeconfig))

	require.NoError(t, c.Setup().WriteFiles(t.Context()))
	assert.Empty(t, phasesRun(t, c))
}

func TestANewTokenReachesTheCluster(t *testing.T) {
	c := newCluster(t)
	require.NoError(t, c.Setup().WriteFiles(t.Context()))
	require.NoError(t, runPhases(t.Context(), c, phaseLists{c}.clusterObjects(state.Record{})))
	phasesRun(t, c)
	for _, token := range []string{"ghijkl.0123456789abcdef", "mnopqr.0123456789abcdef", "ghijkl.0123456789abcdef"} {
		c.Spec.BootstrapToken = token
		require.NoError(t, runPhases(t.Context(), c, phaseLists{c}.clusterObjects(state.Record{})))
		assert.Equal(t, []string{"bootstrap-token"}, phasesRun(t, c), token)
	}
}

func TestNoClusterIsFormedOverAnUnknownOne(t *testing.T) {
	for _, file := range []string{state.EtcdDir + "/member/snap/db", state.CACert, state.KubeletKubeconfig} {
		c := newCluster(t)
		put(t, c, file, "another cluster's")
		assert.ErrorContains(t, c.Setup().WriteFiles(t.Context()), "no new one is formed", file)
		assert.Empty(t, phasesRun(t, c))
		assert.FileExists(t, c.Root.Path(file))
	}
}

func TestJournalOfFormat1Opens(t *testing.T) {
	c := newCluster(t)
	golden, err := os.ReadFile("testdata/journal-1")
	require.NoError(t, err)
	require.NoError(t, durable.WriteFile(c.Root.Path("/var/lib/monok8s/journal/kubeadm"), golden, 0o600))
	identity, err := c.journal().Identity()
	require.NoError(t, err)
	want := state.IdentityOf(c.Spec)
	want.WithAddons = false
	assert.EqualExportedValues(t, want, identity)
	require.NoError(t, c.Setup().WriteFiles(t.Context()))
	assert.Empty(t, phasesRun(t, c))
}

func TestAFormedClusterRefusesWhatItCannotFollow(t *testing.T) {
	spec := newCluster(t).Spec
	identity := state.IdentityOf(spec)
	spec.NodeName, spec.APIServerAdvertiseAddress = "", ""
	spec.NodeLabels, spec.Network.ManagementCIDR = map[string]string{"zone": "attic"}, "192.0.2.10/25"
	require.NoError(t, identity.Admit(spec, ""))

	spec.NodeName, spec.PodSubnet, spec.Network.ManagementCIDR = "edge-2", "10.1.0.0/16", "192.0.2.11/24"
	err := identity.Admit(spec, "")
	for _, field := range []string{"spec.nodeName", "spec.podSubnet", "spec.network.managementCIDR"} {
		assert.ErrorContains(t, err, field)
	}
}

func TestAValueStaysOneValueInTheConfig(t *testing.T) {
	c := newCluster(t)
	c.Spec.ClusterName = "no\"\n---\nkind: x"
	config, err := c.runner().render(initInput)
	require.NoError(t, err)
	var cluster struct{ ClusterName, ImageRepository string }
	require.NoError(t, yaml.Unmarshal([]byte(strings.Split(string(config), "\n---\n")[1]), &cluster))
	assert.Equal(t, c.Spec.ClusterName, cluster.ClusterName)
	assert.Equal(t, "images.example.com", cluster.ImageRepository)
}

func TestTheKubeletIsNotGivenRoleLabels(t *testing.T) {
	c := newCluster(t)
	c.Spec.NodeLabels = map[string]string{"zone": "attic", "node-role.kubernetes.io/gateway": ""}
	assert.Contains(t, c.Kubelet().Service().Args, "--node-labels=monok8s.io/control-agent=true,zone=attic")
}

func TestAPatchCanBeCorrectedUntilTheClusterIsFormed(t *testing.T) {
	c := newCluster(t)
	admit := func(patch string) error {
		identity, err := c.journal().Identity()
		require.NoError(t, err)
		c.Spec.KubeadmPatch = "{kind: ClusterConfiguration, etcd: {local: {dataDir: /" + patch + "}}}"
		return identity.Admit(c.Spec, "")
	}
	require.NoError(t, c.Setup().WriteFiles(t.Context()))
	phasesRun(t, c)
	require.NoError(t, admit("corrected"))
	require.NoError(t, errors.Join(c.Setup().ApplyCorrectedPatch(), c.Setup().WriteFiles(t.Context())))
	assert.Equal(t, []string{"etcd", "control-plane", "kubelet-start"}, phasesRun(t, c))

	require.NoError(t, c.journal().Update(func(r *state.Record) { r.MarkDone(state.PhaseKubeletFinalize) }))
	assert.NoError(t, admit("corrected"))
	assert.ErrorContains(t, admit("late"), "spec.kubeadmPatch: once the cluster is formed, only these can change")
}
