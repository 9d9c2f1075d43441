//go:build e2e && soak

package qemu_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/qemu/qemutest"
)

func TestSoakSignedReleaseThenRollbackAndCorruption(t *testing.T) {
	t.Parallel()
	key, err := image.GenerateKey()
	require.NoError(t, err)
	name := filepath.Join(t.TempDir(), "site")
	require.NoError(t, key.Save(name))
	signed := qemutest.Release{Version: "v1.36.3-r1", Flags: []string{"--key", name + ".key"}}
	vm := qemutest.Boot(t, first, qemutest.Config("monok8s.yaml", header+fmt.Sprintf("  trustedReleaseKeys: [%s]\n", key.Public())))
	committed := func(t *testing.T, slot bootenv.Slot, outcome string) {
		t.Helper()
		assert.Equal(t, outcome, vm.Status().Upgrade)
		state := vm.BootState()
		assert.Equal(t, bootenv.State{Committed: slot, Sequence: state.Sequence, Memo: state.Memo}, state)
	}

	vm.Case("a checksum doesn't replace a signature", func(t *testing.T) {
		output, _ := vm.Try("ctl upgrade apply " + vm.Serve(first.File(t)) + " --checksum " + first.Checksum(t))
		assert.Contains(t, output, "not signed")
		output, _ = vm.Try("ctl rollback")
		assert.Contains(t, output, "no release to go back to")
	})

	vm.Case("a signed release needs no checksum", func(t *testing.T) {
		vm.Enter("ctl upgrade apply --profile fast " + vm.Serve(signed.File(t)))
		vm.WaitForBoot("B")
		committed(t, bootenv.B, "v1.36.3-r1 is committed in slot B")
	})

	vm.Case("ctl rollback goes back, though that release is unsigned", func(t *testing.T) {
		vm.Enter("ctl rollback")
		assert.Contains(t, vm.WaitForBoot("A"), "on slot A (on trial)")
		committed(t, bootenv.A, "v1.36.3 is committed in slot A")
	})

	ctl := blockOf(t, vm, bootenv.A, paths.Ctl)
	vm.Case("a committed slot that fails verity at boot gives way to the previous", func(t *testing.T) {
		vm.PowerOff()
		vm.FlipByte(ctl)
		vm.PowerOn()
		assert.Contains(t, vm.WaitForBoot("B"), "trying the previous release, in slot B")
		committed(t, bootenv.B, "v1.36.3 rolled back: its slot is damaged")
	})

	vm.Case("a boot state that is lost is repaired from the journal", func(t *testing.T) {
		vm.PowerOff()
		vm.FlipByte(ctl) // Flipping the byte again repairs slot A, so the wrong guess boots.
		for _, at := range vm.Disk().State().CopyOffsets() {
			vm.FlipByte(bootenv.DiskOffset + at + 40)
		}
		vm.PowerOn()
		assert.Contains(t, vm.WaitForBoot("B"), "The boot state was lost, so slot A is a guess")
		committed(t, bootenv.B, "v1.36.3 rolled back: its slot is damaged")
	})
}
