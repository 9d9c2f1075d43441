package base

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/rootfs/internal/tree"
)

var small = Needs{
	Arch:         "arm64",
	Tools:        []string{"iptables", "mke2fs"},
	Applets:      []string{"modprobe", "sh"},
	Modules:      []string{"br_netfilter", "ext4", "virtio_pci"},
	ModulesUnder: []string{"crypto/crc32c", "no/such/folder/"},
}

func debian(t *testing.T) tree.Tree {
	c, err := Get(t.Context(), Inputs{}, small, t.Output())
	require.NoError(t, err)
	return c.Files
}

func TestBaseHasWhatWasAskedForAndLittleElse(t *testing.T) {
	root := debian(t)
	for _, name := range []string{
		"/bin/sh", "/sbin/modprobe", "/sbin/iptables", "/etc/mke2fs.conf", "/boot/kernel", CABundle,
		"/lib/ld-linux-aarch64.so.1", "/lib/aarch64-linux-gnu/libnftnl.so.11", "/lib/aarch64-linux-gnu/xtables/libxt_comment.so",
	} {
		data, _ := root.Read(name)
		assert.NotEmpty(t, data, name)
	}
	assert.Len(t, root.Glob("/boot/config-*"), 1)
	for _, name := range []string{"/usr/share", "/usr/bin/systemctl", "/etc/hostname", "/etc/resolv.conf", "/var"} {
		assert.NotContains(t, root.Names(), name)
	}
}

func TestModuleIndexListsDependenciesLastToFirst(t *testing.T) {
	root := debian(t)
	dir := root.Glob(modulesDir + "/*")[0]
	deps := string(root[dir+"/modules.dep"].Data)
	assert.Contains(t, deps,
		"kernel/net/bridge/br_netfilter.ko: kernel/net/bridge/bridge.ko kernel/net/802/stp.ko kernel/net/llc/llc.ko\n")
	assert.Contains(t, string(root[dir+"/modules.alias"].Data), "alias rtnl-link-bridge bridge\n")
	for _, file := range strings.Fields(strings.ReplaceAll(deps, ":", "")) {
		assert.True(t, strings.HasPrefix(string(root[dir+"/"+file].Data), "\x7fELF"), file)
	}
}

func TestMissingMmdebstrapNamesItsPackage(t *testing.T) {
	t.Setenv("MONOK8S_CACHE", t.TempDir())
	t.Setenv("PATH", t.TempDir())
	_, err := Get(t.Context(), Inputs{}, small, t.Output())
	assert.ErrorContains(t, err, "apt-get install mmdebstrap")
}
