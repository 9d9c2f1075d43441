//go:build linux

package nodetest

import (
	"context"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/netcfg/clock"
	"monok8s.io/monok8s/status/hardware"
)

// Kernel stands in for machine.Linux. The paths in its calls are relative to the machine's root.
type Kernel struct {
	// ClockOffset is how many nanoseconds the NTP servers are ahead, until the clock is corrected.
	ClockOffset atomic.Int64
	// These say how full the data partition is.
	UsedPercent, UsedInodesPercent atomic.Int64

	calls *Calls
	root  string
}

func (k *Kernel) Modprobe(_ context.Context, args ...string) error {
	return k.calls.record("modprobe %s", strings.Join(args, " "))
}

func (k *Kernel) Mount(source, target, _ string, _ uintptr) error {
	return k.calls.record("mount %s on %s", strings.TrimPrefix(source, k.root), strings.TrimPrefix(target, k.root))
}

func (k *Kernel) Unmount(target string) error {
	return k.calls.record("unmount %s", strings.TrimPrefix(target, k.root))
}

func (k *Kernel) PrepareDisk(_ context.Context, extra disk.Extra, _ disk.Layout) (string, error) {
	return extra.Device, k.calls.record("prepare %s", extra.Device)
}

func (k *Kernel) DiskIsGone(mountPoint string) bool {
	return k.calls.record("find the disk of %s", strings.TrimPrefix(mountPoint, k.root)) != nil
}

func (k *Kernel) AskTime(_ context.Context, servers []string, _ time.Time) (clock.Reading, error) {
	reading := clock.Reading{Server: servers[0], Offset: time.Duration(k.ClockOffset.Load())}
	return reading, k.calls.record("ask time %s", strings.Join(servers, " "))
}

func (k *Kernel) CorrectClock(offset time.Duration) (bool, error) {
	if err := k.calls.record("correct clock %s", offset); err != nil {
		return false, err
	}
	k.ClockOffset.Store(0)
	return offset > time.Second, nil
}

func (k *Kernel) WriteRTC() error { return k.calls.record("write RTC") }

// Allocate makes an empty folder, which takes none of the room that Space reports.
func (k *Kernel) Allocate(dir string, _ int64, _ int) error { return os.MkdirAll(dir, 0o700) }

func (k *Kernel) Space(string) (hardware.Space, error) {
	const size = 100 << 30
	const inodes = 1_000_000
	return hardware.Space{
		Size: size, Free: size - k.UsedPercent.Load()<<30,
		Inodes: inodes, FreeInodes: inodes - k.UsedInodesPercent.Load()*inodes/100,
	}, nil
}
