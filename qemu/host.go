package qemu

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

const program = "qemu-system-aarch64"

// Debian and Ubuntu have the same packages and paths.
const (
	installHint     = "sudo apt-get install --no-install-recommends qemu-system-arm u-boot-qemu"
	defaultFirmware = "/usr/lib/u-boot/qemu_arm64/u-boot.bin"
)

// Countdown is what U-Boot prints before it runs the boot script.
const Countdown = "Hit any key to stop autoboot"

// emulation selects the Mono Gateway's CPU. QEMU's "max" adds pointer authentication, which is slow to emulate.
// tb-size is raised because a control plane's translated code outgrows the default of 1 GiB, and QEMU discards the
// whole cache when it is full.
var emulation = []string{"-accel", "tcg,tb-size=2047", "-cpu", "cortex-a72"}

// host holds the paths of this machine's QEMU and U-Boot.
type host struct{ qemu, firmware string }

func findHost(firmware string) (host, error) {
	qemu, err := exec.LookPath(program)
	if err != nil {
		return host{}, fmt.Errorf("%s is not installed; on Debian or Ubuntu, run: %s", program, installHint)
	}
	if firmware == "" {
		firmware = defaultFirmware
	}
	if _, err := os.Stat(firmware); err != nil {
		return host{}, fmt.Errorf("no U-Boot for QEMU: %w; on Debian or Ubuntu, run: %s", err, installHint)
	}
	firmware, err = filepath.Abs(firmware)
	return host{qemu, firmware}, err
}

// machine returns the arguments for a board with nothing plugged in.
func (h host) machine(cpu []string) []string {
	// The guest reads the device tree, which has the power button only while ACPI is off.
	return append([]string{
		"-machine", "virt,gic-version=max,acpi=off", "-nodefaults", "-no-user-config", "-display", "none",
		"-bios", h.firmware,
	}, cpu...)
}

// cpu returns the arguments for hardware acceleration if a test boot with it succeeds, and otherwise those for
// emulation. That /dev/kvm exists doesn't prove that it works, especially inside another VM.
func (h host) cpu(ctx context.Context) []string {
	accelerator := map[string]string{"linux": "kvm", "darwin": "hvf"}[runtime.GOOS]
	native := []string{"-accel", accelerator, "-cpu", "host"}
	if runtime.GOARCH == "arm64" && h.boots(ctx, native, 5*time.Second) {
		return native
	}
	return emulation
}

// boots reports whether U-Boot reaches its countdown on the given processor.
func (h host) boots(ctx context.Context, cpu []string, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, h.qemu, append(h.machine(cpu), "-serial", "stdio")...)
	serial, err := cmd.StdoutPipe()
	if err != nil || cmd.Start() != nil {
		return false
	}
	booted := false
	for lines := bufio.NewScanner(serial); !booted && lines.Scan(); {
		booted = strings.Contains(lines.Text(), Countdown)
	}
	cancel()
	_ = cmd.Wait() // booted has the outcome.
	return booted
}
