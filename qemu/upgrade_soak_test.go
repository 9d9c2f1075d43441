//go:build e2e && soak

package qemu_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/qemu/qemutest"
)

// In CI, the unit tests of image and upgrade cover the refusals, and those of bootenv cover the kernel in U-Boot.
func TestSoakReleasesThatAreRefusedOrWontLoad(t *testing.T) {
	t.Parallel()
	vm := bootWithData(t)
	bootID := func() string { return vm.Shell("busybox cat /proc/sys/kernel/random/boot_id") }
	firstBoot := bootID()
	assertRefused := func(t *testing.T, url, checksum, cause string) {
		t.Helper()
		output, exitStatus := vm.Try("ctl upgrade apply " + url + " --checksum " + checksum)
		assert.Equal(t, 1, exitStatus)
		assert.Contains(t, output, cause)
		assert.Equal(t, firstBoot, bootID())
		assertCommitted(t, vm, "A", first)
	}

	vm.Case("a URL that is not a release leaves the node running", func(t *testing.T) {
		const page = "<html><body>Please sign in</body></html>"
		url := vm.ServeHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, page)
		}))
		assertRefused(t, url, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(page))), "not a release")
	})

	vm.Case("a wrong checksum leaves the node running", func(t *testing.T) {
		assertRefused(t, vm.Serve(next.File(t)), first.Checksum(t), "checksum")
		_, err := vm.Disk().Manifest(bootenv.B)
		assert.Error(t, err, "the refused release is complete in its slot")
	})

	vm.Case("a kernel that won't load falls back", func(t *testing.T) {
		vm.Upgrade(next)
		vm.WaitForBoot("B")
		vm.Upgrade(qemutest.Release{Version: "v1.36.3-r2", Files: map[string]string{paths.Kernel: "not a kernel"}})
		vm.WaitForBoot("B")
		assert.Contains(t, vm.Run("ctl status"), "v1.36.3-r2 rolled back: "+bootenv.ReasonKernelLoad.Explain())
		assertCommitted(t, vm, "B", next)
	})
}
