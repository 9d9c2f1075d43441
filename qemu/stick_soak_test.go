//go:build e2e && soak

package qemu_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/qemu"
	"monok8s.io/monok8s/qemu/qemutest"
)

// fatStick returns the image of a stick that has FAT32 and a release on it.
func fatStick(t *testing.T, release qemutest.Release) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "stick")
	_, err := command.Run(t.Context(), "mkfs.vfat", "-F", "32", "-C", path, "400000")
	require.NoError(t, err)
	_, err = command.Run(t.Context(), "mcopy", "-i", path, release.File(t), "::Shop release.img.zst")
	require.NoError(t, err)
	return path
}

func TestSoakPCTakesASignedReleaseFromAStick(t *testing.T) {
	t.Parallel()
	key, err := image.GenerateKey()
	require.NoError(t, err)
	name := filepath.Join(t.TempDir(), "site")
	require.NoError(t, key.Save(name))
	unsigned := qemutest.Release{Version: next.Version, Board: board.UEFIAmd64}
	signed := qemutest.Release{Version: "v1.36.3-r2", Board: board.UEFIAmd64, Flags: []string{"--key", name + ".key"}}
	unsignedStick, signedStick := fatStick(t, unsigned), fatStick(t, signed)
	// The node's own disk is on USB too, and must not be taken for a stick.
	vm := qemutest.Boot(t, forPC, qemutest.Hardware(qemu.USB, ""),
		qemutest.Config("monok8s.yaml", header+fmt.Sprintf("  trustedReleaseKeys: [%s]\n", key.Public())))
	vm.Shell("echo saved >/var/user-data")

	vm.Case("an unsigned release is refused", func(t *testing.T) {
		pullOut := vm.PlugIn(unsignedStick)
		assert.NotContains(t, vm.WaitFor("the release is not signed"), "/dev/sda")
		pullOut()
		assert.Empty(t, vm.Status().SlotB)
	})

	vm.Case("a signed one passes its trial, and the stick may go once it is copied", func(t *testing.T) {
		pullOut := vm.PlugIn(signedStick)
		vm.WaitFor("the stick can be pulled out")
		pullOut()
		assert.Contains(t, vm.WaitForBoot("B"), "on slot B (on trial)")
		assertCommitted(t, vm, "B", signed)
	})
}
