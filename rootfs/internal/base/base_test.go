package base

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/rootfs/internal/tree"
)

var small = Needs{
	Arch:         "arm64",
	Tools:        []string{"iptables", "mke2fs", "modprobe"},
	Applets:      []string{"sh"},
	Modules:      []string{"br_netfilter", "ext4", "virtio_pci"},
	ModulesUnder: []string{"crypto/crc32c", "no/such/folder/"},
}

func debian(t *testing.T) tree.Tree {
	root, err := Debian.Get(t.Context(), small, "", t.Output())
	require.NoError(t, err)
	return root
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
	dir := root.Glob(Debian.Modules)[0]
	deps := string(root[dir+"/modules.dep"].Data)
	assert.Contains(t, deps, "kernel/net/bridge/br_netfilter.ko: kernel/net/bridge/bridge.ko kernel/net/802/stp.ko kernel/net/llc/llc.ko\n")
	assert.Contains(t, string(root[dir+"/modules.alias"].Data), "alias rtnl-link-bridge bridge\n")
	for _, file := range strings.Fields(strings.ReplaceAll(deps, ":", "")) {
		assert.True(t, strings.HasPrefix(string(root[dir+"/"+file].Data), "\x7fELF"), file)
	}
}

func TestAllThatIsMissingIsNamedAtOnce(t *testing.T) {
	root := debian(t)
	maps.DeleteFunc(root, func(name string, _ tree.Node) bool {
		return strings.Contains(name, "libmnl") || strings.HasSuffix(name, "mke2fs.conf") || strings.HasSuffix(name, "jbd2.ko")
	})
	root["/boot/vmlinuz-1"] = tree.File(nil)
	n := small
	n.Tools, n.Applets, n.DeviceTree = []string{"iptables", "mke2fs", "crio"}, []string{"sh", "emacs"}, "toaster.dtb"
	_, err := Debian.prune(root, n)
	for _, missing := range []string{
		"no program crio", "no applet emacs", "no library libmnl.so.0, which /usr/sbin/iptables needs",
		"no /etc/mke2fs.conf, which mke2fs needs", "no module jbd2, which ext4 needs", "toaster.dtb", "no CA certificates",
	} {
		assert.ErrorContains(t, err, missing)
	}
}

func TestMissingMmdebstrapNamesItsPackage(t *testing.T) {
	t.Setenv("MONOK8S_CACHE", t.TempDir())
	t.Setenv("PATH", t.TempDir())
	_, err := Debian.Get(t.Context(), small, "", t.Output())
	assert.ErrorContains(t, err, "apt-get install mmdebstrap")
}
