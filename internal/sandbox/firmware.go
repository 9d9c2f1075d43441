//go:build linux

package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/uuid"
	"github.com/u-root/u-root/pkg/cpio"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/uptime"
)

// firmware does what U-Boot and the kernel do before init. It is PID 1 in new namespaces.
type firmware struct {
	// Root is a folder to mount the node's first root file system on.
	Root       string
	Slot       bootenv.Slot
	SlotDevice string
	Devices    []string
}

// runFirmware returns only if it fails.
func runFirmware(settings string) error {
	if os.Getpid() != 1 {
		return errors.New("only the holder process starts this, in new namespaces")
	}
	var f firmware
	return inOrder(
		func() error { return json.Unmarshal([]byte(settings), &f) },
		f.makeRoot, f.loadInitramfs, f.makeDevices, f.coverKernel, f.enterRoot, zeroUptime, dropHostCapabilities,
		func() error { return unix.Exec("/init", []string{"/init"}, nil) },
	)
}

func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func mount(source, target, kind string, flags uintptr) error {
	if kind != "" {
		_ = os.Mkdir(target, 0o755) // The mount says so if it is missing.
	}
	if err := unix.Mount(source, target, kind, flags, ""); err != nil {
		return fmt.Errorf("mounting %s: %w", target, err)
	}
	return nil
}

// makeRoot leaves the new root as the working folder.
func (f *firmware) makeRoot() error {
	return inOrder(
		func() error { return mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE) },
		func() error { return mount("tmpfs", f.Root, "tmpfs", 0) },
		func() error { return os.Chdir(f.Root) },
	)
}

func (f *firmware) loadInitramfs() error {
	if err := mount(f.SlotDevice, "boot", "ext4", unix.MS_RDONLY); err != nil {
		return err
	}
	archive, err := os.Open("boot" + paths.Initramfs)
	if err != nil {
		return err
	}
	err = cpio.ForEachRecord(cpio.Newc.Reader(archive), func(record cpio.Record) error {
		if record.Name != "init" {
			return nil
		}
		program, err := io.ReadAll(io.NewSectionReader(record, 0, int64(record.FileSize)))
		return errors.Join(err, os.WriteFile("init", program, 0o755))
	})
	return errors.Join(err, archive.Close(), unix.Unmount("boot", 0))
}

// makeDevices gives the node its own disk and no other. The kubelet insists on a kernel log.
func (f *firmware) makeDevices() error {
	if err := mount("tmpfs", "dev", "tmpfs", unix.MS_NOSUID); err != nil {
		return err
	}
	sources := map[string]string{"/dev/kmsg": "/dev/null"}
	standard := []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
	for _, name := range append(standard, f.Devices...) {
		sources[name] = name
	}
	unix.Umask(0)
	for name, source := range sources {
		var stat unix.Stat_t
		if err := errors.Join(unix.Stat(source, &stat), unix.Mknod("."+name, stat.Mode, int(stat.Rdev))); err != nil {
			return fmt.Errorf("making %s: %w", name, err)
		}
	}
	return os.Symlink("pts/ptmx", "dev/ptmx")
}

// kubeletSysctls are global settings that the kubelet writes, unless it reads these values.
var kubeletSysctls = map[string]string{
	"vm/overcommit_memory": "1", "vm/panic_on_oom": "0", "kernel/panic": "10", "kernel/panic_on_oops": "1",
	"kernel/keys/root_maxkeys": "1000000", "kernel/keys/root_maxbytes": "25000000",
}

// coverKernel lets the node change nothing of the kernel but its own network.
func (f *firmware) coverKernel() error {
	const readOnly = unix.MS_REMOUNT | unix.MS_BIND | unix.MS_RDONLY
	covers := map[string]string{
		"cmdline": "monok8s.slot=" + string(f.Slot), "sys/kernel/random/boot_id": uuid.NewString(), "sysrq-trigger": "",
	}
	for name, value := range kubeletSysctls {
		covers["sys/"+name] = value
	}
	err := errors.Join(
		mount("sysfs", "sys", "sysfs", unix.MS_RDONLY), mount("proc", "proc", "proc", 0),
		mount("proc/sys", "proc/sys", "", unix.MS_BIND), mount("proc/sys/net", "proc/sys/net", "", unix.MS_BIND),
		mount("", "proc/sys", "", readOnly),
	)
	for name, value := range covers {
		if _, missing := os.Stat("proc/" + name); missing == nil {
			cover := "cover-" + filepath.Base(name)
			err = errors.Join(err, os.WriteFile(cover, []byte(value+"\n"), 0o644),
				mount(cover, "proc/"+name, "", unix.MS_BIND))
		}
	}
	return err
}

func (f *firmware) enterRoot() error {
	return inOrder(
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
		func() error { return os.Chdir("/") },
		func() error { return unix.Sethostname([]byte("(none)")) },
	)
}

// zeroUptime restarts the uptime at the next exec, because a trial's deadline counts from the boot.
func zeroUptime() error {
	if err := unix.Unshare(unix.CLONE_NEWTIME); err != nil {
		return fmt.Errorf("making a time namespace: %w", err)
	}
	offset := fmt.Appendf(nil, "boottime %d 0", -int(uptime.Now().Seconds()))
	return os.WriteFile("/proc/self/timens_offsets", offset, 0)
}

// hostCapabilities would let a node change the host's clock, kernel or kernel log. The names are setpriv's.
var hostCapabilities = []struct {
	number uintptr
	name   string
}{
	{unix.CAP_SYS_TIME, "sys_time"}, {unix.CAP_SYS_MODULE, "sys_module"},
	{unix.CAP_SYS_RAWIO, "sys_rawio"}, {unix.CAP_SYSLOG, "syslog"},
}

func dropHostCapabilities() (err error) {
	for _, capability := range hostCapabilities {
		err = errors.Join(err, unix.Prctl(unix.PR_CAPBSET_DROP, capability.number, 0, 0, 0))
	}
	return err
}
