//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/status"
)

// newStick returns the major and minor number of a disk with ext4 and a release on it.
func newStick(t *testing.T, release qemutest.Release) string {
	file, err := os.Open(release.File(t))
	require.NoError(t, err)
	defer file.Close()
	folder, stick := t.TempDir(), filepath.Join(t.TempDir(), "stick")
	require.NoError(t, durable.Copy(filepath.Join(folder, "release.img.zst"), file, 0o644))
	_, err = command.Run(t.Context(), "mke2fs", "-q", "-t", "ext4", "-d", folder, stick, "256M")
	require.NoError(t, err)
	return attachLoop(t, stick)
}

// plugStick shows a disk to a node as the kernel shows one on USB, in place of any other, until the next reboot.
// A sandbox has no USB, so a folder covers the node's view of /sys/block.
func plugStick(node *nstest.Node, number string) {
	node.Shell(fmt.Sprintf(`rm -f /dev/sdz; mknod /dev/sdz b %s
		dir=/run/usb1/$(cat /proc/sys/kernel/random/uuid); mkdir -p $dir; echo 524288 >$dir/size; echo $dir >$dir/diskseq
		busybox mount -t tmpfs tmpfs /sys/block; ln -s $dir /sys/block/sdz`, number))
}

func TestClusterBareNodeTakesASignedReleaseFromAStick(t *testing.T) {
	t.Parallel()
	g, node := bootBare(t)
	key := g.newKey(t)
	public, err := image.ReadPublicKey(key + ".pub")
	require.NoError(t, err)
	unsigned, signed := bare("v1.36.3-r1"), bare("v1.36.3-r2")
	signed.Flags = []string{"--key", key + ".key"}
	unsignedStick, signedStick := newStick(t, unsigned), newStick(t, signed)
	awaitStick := func(words string) status.Report {
		return node.WaitUntil(func(r status.Report) bool { return strings.Contains(r.Stick, words) })
	}

	g.network.Case("without trusted keys it is ignored", func(*testing.T) {
		plugStick(node, unsignedStick)
		awaitStick("the config has no spec.trustedReleaseKeys")
	})

	g.network.Case("an unsigned release is refused", func(t *testing.T) {
		g.change(t, node, func(s *spec) { s.TrustedReleaseKeys = []string{public.String()} })
		assert.Empty(t, awaitStick("the release is not signed").SlotB)
		awaitShell(node, "the USB stick /dev/sdz", "ctl doctor || true")
	})

	g.network.Case("a signed one passes its trial, and is not taken twice", func(t *testing.T) {
		plugStick(node, signedStick)
		awaitConsole(node, "USB stick: v1.36.3-r2 is committed in slot B")
		plugStick(node, signedStick)
		assert.Equal(t, signed.Version, awaitStick("is running already").Version)
		assert.NotContains(t, node.Shell("cat /proc/mounts"), "/dev/sdz")
	})
}
