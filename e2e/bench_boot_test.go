//go:build e2e && bench

package e2e

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/qemu"
	"monok8s.io/monok8s/qemu/qemutest"
)

// keepForSystemd are lines for a node's shell. They leave on data how it runs its two services, and how both inits are timed.
var keepForSystemd = []string{
	`mkdir /var/bench; sed 's|/run/monok8s/|/var/bench/|' /run/monok8s/containerd/config.toml >/var/bench/config.toml`,
	`echo exec containerd --config /var/bench/config.toml >/var/bench/containerd`,
	`echo exec $(tr '\0' ' ' </proc/$(pidof kubelet)/cmdline) >/var/bench/kubelet`,
	`echo 'cut -d" " -f22 /proc/$(pidof kubelet)/stat' >/var/bench/started`,
}

// ticks is the unit of a process's start time, which counts from the kernel's.
const ticks = 100

// bootTime starts QEMU anew for each boot. After a reset it is slow to write wherever the last boot had code.
func (b *bench) bootTime(t *testing.T) {
	release := quickRelease(t, "")
	peer := withSystemd(t, release)
	peer.File(t)
	vm := qemutest.Boot(t, release, qemutest.CPUs(qemu.DefaultCPUs))
	for _, line := range keepForSystemd {
		vm.Shell(line)
	}
	ours, systemd := figure{name: "Kernel start to kubelet started", unit: "s"}, figure{name: "systemd", unit: "s"}
	for range bootenv.Tries {
		vm.PowerOff()
		vm.PowerOn()
		t.Log(vm.WaitFor("ok    StartKubelet"))
		// The agent is still printing its steps on the same console.
		started := regexp.MustCompile(`(?m)^\d+$`).FindString(vm.Shell(". /var/bench/started"))
		ours.add(float64(number(t, started)) / ticks)
	}

	shared := figure{name: "Of both, the kernel and the initramfs", unit: "s"}
	vm.StartTrialFromHost(peer) // It never commits, and switches off once it has reported.
	for try := range bootenv.Tries {
		if try > 0 {
			require.NoError(t, vm.Machine().Wait(t.Context()))
			vm.PowerOn()
		}
		output := vm.WaitFor("report:")
		said := regexp.MustCompile(`(?s)init started at (\S+) .*report: active active (\d+)`).FindStringSubmatch(output)
		require.NotNil(t, said, output)
		seconds, err := strconv.ParseFloat(said[1], 64)
		require.NoError(t, err)
		shared.add(seconds)
		systemd.add(float64(number(t, said[2])) / ticks)
	}
	b.beside(ours, systemd, 1.0/3)
	b.alone(shared, 0)
}

// withSystemd returns a release whose initramfs hands over to Debian's systemd.
func withSystemd(t *testing.T, release qemutest.Release) qemutest.Release {
	overlay := t.TempDir()
	bash(t, ".", "tar -xf %s -C %s ./usr ./etc/udev --exclude={doc,man,locale,gconv}; cp -r testdata/systemd/. %[2]s",
		debianPackages(t, "arm64", "systemd,udev"), overlay)
	release.Flags = []string{"--overlay", overlay}
	return release
}
