package qemu

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// Countdown is what U-Boot prints before it runs the boot script.
const Countdown = "Hit any key to stop autoboot"

// host is a machine with the paths of this computer's QEMU and firmware.
type host struct {
	machine
	qemu string
	// firmwareArgs load the firmware.
	firmwareArgs []string
}

func findHost(boardName string, opts Options) (host, error) {
	m, err := machineFor(boardName, opts.SecureBoot)
	if err != nil {
		return host{}, err
	}
	// Debian and Ubuntu have the same packages and paths.
	hint := "on Debian or Ubuntu, run: sudo apt-get install --no-install-recommends " + m.packages
	qemu, err := exec.LookPath(m.program)
	if err != nil {
		return host{}, fmt.Errorf("%s is not installed; %s", m.program, hint)
	}
	if opts.Firmware != "" {
		m.firmware, m.variables = opts.Firmware, ""
	}
	if _, err := os.Stat(m.firmware); err != nil {
		return host{}, fmt.Errorf("no firmware for QEMU: %w; %s", err, hint)
	}
	firmware, err := filepath.Abs(m.firmware)
	args := []string{"-bios", firmware}
	if m.variables != "" {
		// Each power-on starts with the factory's variables. A node needs none of its own.
		args = []string{
			"-drive", "if=pflash,format=raw,readonly=on,file=" + firmware,
			"-drive", "if=pflash,format=raw,snapshot=on,file=" + m.variables,
		}
	}
	return host{m, qemu, args}, err
}

// bare returns the arguments for a board with nothing plugged in.
func (h host) bare(cpu []string) []string {
	return slices.Concat(h.args, []string{"-nodefaults", "-no-user-config", "-display", "none"}, h.firmwareArgs, cpu)
}

// accelerates holds the result of the test boot for each machine.
var accelerates sync.Map

// cpu returns the arguments for hardware acceleration if a test boot with it succeeds, and otherwise those for
// emulation. That /dev/kvm exists doesn't prove that it works, especially inside another VM.
func (h host) cpu(ctx context.Context) []string {
	accelerator := map[string]string{"linux": "kvm", "darwin": "hvf"}[runtime.GOOS]
	native := []string{"-accel", accelerator, "-cpu", "host"}
	probe, _ := accelerates.LoadOrStore(h.firmware, sync.OnceValue(func() bool {
		return runtime.GOARCH == h.arch && h.boots(ctx, native, 5*time.Second)
	}))
	if probe.(func() bool)() {
		return native
	}
	// A control plane's translated code outgrows the default of 1 GiB, and QEMU discards the whole cache when it is full.
	return []string{"-accel", "tcg,tb-size=2047", "-cpu", h.emulatedCPU}
}

// boots reports whether the firmware gets as far as looking for a disk on the given processor.
func (h host) boots(ctx context.Context, cpu []string, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, h.qemu, append(h.bare(cpu), "-m", "256", "-serial", "stdio")...)
	serial, err := cmd.StdoutPipe()
	if err != nil || cmd.Start() != nil {
		return false
	}
	booted := false
	for lines := bufio.NewScanner(serial); !booted && lines.Scan(); {
		booted = strings.Contains(lines.Text(), h.firmwareDone)
	}
	cancel()
	_ = cmd.Wait() // booted has the outcome.
	return booted
}
