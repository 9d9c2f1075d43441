//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/netcfg/clock"
	"monok8s.io/monok8s/supervise"
)

// openFiles is the limit that container runtimes expect. The kernel's default is 4096.
const openFiles = 1 << 20

// setUp turns the bare slot into a system that the agent can run on.
func (m *machine) setUp(record *boot.Record) error {
	s := m.screen
	// Set the clock before e2fsck runs, which treats timestamps in the future as an error.
	advanceClock(s, record)
	s.warn("raising the limit on open files",
		syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: openFiles, Max: openFiles}))
	s.warn("setting the scheduler's quantum", applyQuantum())
	if err := errors.Join(os.MkdirAll(etcUpper, 0o755), os.MkdirAll(etcWork, 0o755)); err != nil {
		return err
	}
	if err := mountAll(s, systemMounts); err != nil {
		return err
	}
	s.warn("protecting the system from pods", protectSystem())
	// A page of a file counts for the cgroup that first reads it, so this comes second.
	go preloadRuntime(record.Manifest)
	s.warn("making room for mount points", mountOverlays())
	s.warn("linking devices", linkAll(deviceLinks...))

	drivers := begin(m.loadDrivers)
	if err := mountData(s, record); err != nil {
		return err
	}
	advanceClock(s, record)
	s.warn("setting the last boot's logs aside", beginLogs(record))
	log, err := supervise.OpenLog(paths.Logs, "init")
	s.warn("opening init.log", err)
	s.log.Store(log)
	s.note(banner(record))
	m.followKernel()
	if record.WatchdogReset {
		s.say("monok8s: the last boot hung, and the watchdog ended it")
	}
	if record.DataError != "" {
		s.say("monok8s: running without the data partition, so nothing is kept: %s", record.DataError)
	}
	s.warn("keeping the machine ID", installMachineID(paths.State+"/machine-id", "/etc/machine-id"))
	s.warn("naming the iSCSI initiator", nameInitiator("/etc/machine-id", "/etc/iscsi"))
	// Share the mounts last. Otherwise each persistent folder would be a peer of /data, and every pod's volume would
	// be mounted twice.
	if err := unix.Mount("", "/", "", unix.MS_SHARED|unix.MS_REC, ""); err != nil {
		return fmt.Errorf("sharing the mounts: %w", err)
	}
	if other := record.Disk.Slot(record.Slot.Other()).Device; other != "" {
		s.warn("linking the inactive slot", linkAll(link{paths.InactiveSlot, other}))
	}
	s.warn("loading drivers", drivers.wait(driverTime))
	advanceClock(s, record) // An RTC's driver may have set the clock back.
	if m.watchdog.Load() == nil {
		m.startWatchdog(record)
	}
	return errors.Join(record.WriteFile(paths.BootRecord), durable.WriteFile(paths.BootStateEnv, record.Env(), 0o644))
}

// advanceClock moves the clock forward on a board without a battery, which starts in 1970, when no certificate is
// valid. The saved time can be used once the data partition is mounted.
func advanceClock(s *screen, record *boot.Record) {
	s.warn("setting the clock", clock.Advance(clock.Floor(paths.Clock, record.Manifest.BuildTime)))
}
