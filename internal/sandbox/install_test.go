//go:build linux

package sandbox

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/provision"
)

func TestOnlyAReleaseForTheHostsKernelIsTaken(t *testing.T) {
	right := &manifest.Manifest{Board: Board, Arch: "amd64"}
	assert.NoError(t, checkRelease(right, "amd64"))
	assert.ErrorContains(t, checkRelease(right, "arm64"), "is for the architecture amd64, and this machine is arm64")
	assert.ErrorContains(t, checkRelease(&manifest.Manifest{Board: "qemu-aarch64", Arch: "arm64"}, "amd64"),
		"is for the board qemu-aarch64 (arm64); a sandbox needs a release for namespaces-amd64")
	assert.ErrorContains(t, checkRelease(nil, "amd64"), "not a release for any board")
	assert.ErrorContains(t, checkRelease(&manifest.Manifest{}, "amd64"), "not a release for any board")
}

func TestSizesThatNoSandboxCanHaveAreRefused(t *testing.T) {
	assert.NoError(t, Size{3, MaxNodes - 3}.Check())
	for size, cause := range map[Size]string{
		{0, 1}:                     "at least one control plane",
		{1, -1}:                    "can't be negative",
		{3, MaxNodes - 2}:          "too many nodes",
		{MaxNodes + 1, 0}:          "too many nodes",
		{math.MaxInt, math.MaxInt}: "too many nodes",
	} {
		assert.ErrorContains(t, size.Check(), cause)
	}
}

// nodeSpec returns the config that one node would be installed with.
func nodeSpec(t *testing.T, size Size, name string, files ...config.File) v1alpha1.MonoKSConfigSpec {
	plan, err := planCluster(size, files)
	require.NoError(t, err)
	dir := t.TempDir()
	_, err = provision.Create(dir, plan)
	require.NoError(t, err)
	data, err := os.ReadFile(filepath.Join(dir, name, provision.ConfigFile))
	require.NoError(t, err)
	loaded, err := config.Load(config.File{Name: provision.ConfigFile, Data: data})
	require.NoError(t, err)
	return loaded.Spec
}

func TestNodesGetTheUsersSettingsAndTheSandboxsNetwork(t *testing.T) {
	spec := nodeSpec(t, Size{3, 1}, "node-4",
		config.File{Name: "a.yaml", Data: []byte("spec: {nodeLabels: {shelf: top}, network: {managementIface: eth3}}")},
		config.File{Name: "b.env", Data: []byte("MKS_DNS_SEARCH_DOMAINS=shop.example")})
	assert.Equal(t, v1alpha1.RoleWorker, spec.ClusterRole)
	assert.Equal(t, "top", spec.NodeLabels["shelf"])
	assert.Equal(t, []string{"shop.example"}, spec.Network.DNSSearchDomains)
	assert.True(t, spec.SharedKernel)
	assert.Equal(t, "eth0", spec.Network.ManagementIface)
	assert.Equal(t, "192.0.2.14/24", spec.Network.ManagementCIDR)
	assert.Contains(t, spec.APIServerEndpoint, VirtualIP)
}

func TestOnlySeveralControlPlanesGetAVirtualIP(t *testing.T) {
	assert.Empty(t, nodeSpec(t, Size{1, 2}, "node-1").VirtualIP)
	assert.Equal(t, VirtualIP, nodeSpec(t, Size{2, 0}, "node-2").VirtualIP)
	own := config.File{Name: "a.yaml", Data: []byte("spec: {virtualIP: 192.0.2.7}")}
	assert.Equal(t, "192.0.2.7", nodeSpec(t, Size{3, 0}, "node-1", own).VirtualIP)
}
