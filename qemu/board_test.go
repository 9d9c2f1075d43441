//go:build e2e

package qemu_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/qemu"
	"monok8s.io/monok8s/qemu/qemutest"
)

// gatewayMemoryMiB makes QEMU's RAM cover the gateway's load addresses, so the test can leave them unchanged.
const gatewayMemoryMiB = 2048

// markedDeviceTree returns QEMU's device tree, renamed so that it differs from the one that U-Boot would pass on.
func markedDeviceTree(t *testing.T) string {
	path := t.TempDir() + "/dtb"
	_, err := command.Run(t.Context(), "qemu-system-aarch64",
		"-machine", "virt,gic-version=max,dumpdtb="+path, "-cpu", "cortex-a72",
		"-smp", fmt.Sprint(qemu.DefaultCPUs), "-m", fmt.Sprint(gatewayMemoryMiB),
		"-nodefaults", "-display", "none", "-bios", "/dev/null")
	require.NoError(t, err)
	tree, err := os.ReadFile(path)
	require.NoError(t, err)
	// QEMU pads it to a MiB, more than the board has room for. The strings come last.
	order := binary.BigEndian
	size := order.Uint32(tree[12:]) + order.Uint32(tree[32:])
	order.PutUint32(tree[4:], size)
	return string(bytes.ReplaceAll(tree[:size], []byte("linux,dummy-virt"), []byte("test,from-slot-a")))
}

// installGateway installs as on the board, and then swaps the disk and the serial
// port for QEMU's. The slot gets a kernel that can drive those.
func installGateway(t *testing.T, path string) {
	b, err := board.Get("mono-gateway-dk")
	require.NoError(t, err)
	b.UBoot.Interface, b.Console, b.KernelArgs = "virtio", "ttyAMA0", []string{"loglevel=3", "from=args.env"}
	release := first
	release.Files = map[string]string{paths.KernelArgs: string(bootenv.KernelArgs(b)), paths.DeviceTree: markedDeviceTree(t)}
	b.KernelArgs = nil
	script, err := bootenv.Script(b)
	require.NoError(t, err)

	disktest.StockGateway(t, path, "bootcmd=run emmc || run recovery\nrecovery=echo the vendor takes over\n")
	_, err = command.Run(t.Context(), qemutest.Ctl(t),
		"install", "--disk", path, "--image", disktest.GatewayRelease(t), "--set-bootcmd", "--yes")
	require.NoError(t, err)

	require.NoError(t, disk.ReplaceConfig(path, []disk.File{
		{Name: "monok8s.yaml", Data: []byte(header)}, {Name: "qemu.scr", Data: script},
	}))
	layout, err := disk.Read(path)
	require.NoError(t, err)
	_, err = image.Flash(t.Context(), image.FlashOptions{
		Source: release.File(t), Dest: path, Offset: layout.SlotA.Offset, Room: layout.SlotA.Size,
	})
	require.NoError(t, err)
}

func TestBootMonoGatewayFromItsBootcmd(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	installGateway(t, qemu.DiskPath(dir))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	vm, err := qemu.Start(ctx, qemu.Options{Dir: dir, Ctl: qemutest.Ctl(t), MemoryMiB: gatewayMemoryMiB, KillWithParent: true})
	require.NoError(t, err)
	defer func() {
		if t.Failed() {
			t.Logf("The console ended with:\n%s", vm.Tail(80))
		}
		assert.NoError(t, vm.Kill(context.WithoutCancel(ctx)))
	}()
	console := vm.Console()
	expect := func(pattern string) string {
		t.Helper()
		before, _, err := console.Expect(ctx, regexp.MustCompile(pattern))
		require.NoError(t, err, "waiting for %q", pattern)
		return before
	}
	atUBoot := func(line string) string {
		t.Helper()
		require.NoError(t, console.Enter(ctx, line))
		return expect("=> ")
	}
	expect(qemu.Countdown)
	require.NoError(t, console.Type(ctx, "\r"))
	expect("=> ")

	// QEMU's U-Boot doesn't look on the disk for its environment, but it can check and read one.
	atUBoot(fmt.Sprintf("virtio read 0x80000000 %#x %#x", disktest.EnvironmentOffset/512, disktest.EnvironmentSize/512))
	atUBoot(fmt.Sprintf("env import -c 0x80000000 %#x", disktest.EnvironmentSize))
	assert.Contains(t, atUBoot("boot"), "the vendor takes over", "there is no mmc 0 here")

	_, bootcmd, _ := strings.Cut(strings.TrimSpace(atUBoot("printenv bootcmd")), "=")
	atUBoot("setenv bootcmd '" + strings.NewReplacer("mmc", "virtio", bootenv.ScriptName, "qemu.scr").Replace(bootcmd) + "'")
	require.NoError(t, console.Enter(ctx, "boot"))
	assert.Contains(t, expect("Starting kernel"), "Device Tree blob at 88000000")
	expect(`monok8s v\S+ on slot A`)
	expect(qemu.ReadyLine.String())

	require.NoError(t, console.Reclaim(ctx))
	output, err := console.Run(ctx, "shell cat /proc/cmdline /sys/firmware/devicetree/base/compatible")
	require.NoError(t, err)
	assert.Contains(t, output, "from=args.env")
	assert.Contains(t, output, "test,from-slot-a")
	assert.NotContains(t, output, "monok8s.note")

	// A test can have a block device in use only in a guest.
	output, err = console.Run(ctx, "install --disk /dev/vda --image /none --yes")
	assert.Error(t, err)
	assert.Contains(t, output, "/dev/vda is mounted or otherwise in use")
	output, err = console.Run(ctx, "install --disk /dev/vda4 --image /none --yes")
	assert.Error(t, err)
	assert.Contains(t, output, "name the whole disk")
}
