//go:build e2e && soak

package qemu_test

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/qemu/qemutest"
)

// bootPi runs a card on QEMU's Pi 3 until the console has printed a text, and returns all that it printed. QEMU doesn't
// run the Pi's firmware, so it is given the two files that the firmware would load.
func bootPi(t *testing.T, card disk.Layout, until string) string {
	t.Helper()
	dir := t.TempDir()
	files, err := card.BootFiles(func(string) bool { return true })
	require.NoError(t, err)
	for _, f := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, f.Name), f.Data, 0o644))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
	cmd := exec.CommandContext(ctx, "qemu-system-aarch64", "-machine", "raspi3b", "-display", "none", "-monitor", "none",
		"-kernel", dir+"/u-boot.bin", "-dtb", dir+"/bcm2837-rpi-3-b.dtb", "-serial", "null", "-serial", "stdio",
		"-drive", "if=sd,format=raw,file="+card.Path)
	serial, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = t.Output()
	require.NoError(t, cmd.Start())
	var console strings.Builder
	for lines := bufio.NewScanner(serial); !strings.Contains(console.String(), until) && lines.Scan(); {
		console.WriteString(lines.Text() + "\n")
		t.Log(lines.Text())
	}
	cancel()
	_ = cmd.Wait() // It was killed.
	require.Contains(t, console.String(), until)
	return console.String()
}

func TestSoakPiBootsThroughUBootAndFallsBack(t *testing.T) {
	t.Parallel()
	pi, err := board.Get(board.RaspberryPi4)
	require.NoError(t, err)
	// QEMU resets the board as soon as its watchdog is armed, and takes ten minutes to discard a partition.
	pi.KernelArgs = append(pi.KernelArgs, "monok8s.watchdog=off")
	forQEMU := map[string]string{
		paths.KernelArgs:         string(bootenv.KernelArgs(pi)),
		"/usr/local/sbin/mke2fs": "#!/bin/sh\nexec /usr/sbin/mke2fs -E nodiscard,lazy_journal_init \"$@\"\n",
	}
	good, bad := qemutest.Release{Version: first.Version, Board: pi.Name, Files: forQEMU}, panicking
	bad.Board = good.Board
	vm := qemutest.Install(t, good)
	vm.ArmFromHost(bad, 1) // QEMU's SD card takes a minute to deliver a kernel, so one try is enough.

	console := bootPi(t, vm.Disk(), "v1.36.3-r3 rolled back")
	assert.Equal(t, 1, strings.Count(console, "] Kernel panic"))
	assert.Contains(t, console, "monok8s v1.36.3 on slot A")
}
