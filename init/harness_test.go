//go:build linux

package pid1

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/version"
)

// TestMain lets the test binary be the initramfs, PID 1 and its children. They
// all run in user, PID and mount namespaces of their own, where a reboot ends
// only the namespace. The real initramfs needs a kernel, and is booted in qemu.
func TestMain(m *testing.M) {
	switch {
	case IsInit():
		Main()
	case os.Getpid() == 1 && os.Args[0] == "initramfs":
		panic(playInitramfs(os.Args[1], os.Args[2] == "true"))
	case os.Args[0] == "ctl":
		roles[os.Args[1]]()
	default:
		os.Exit(m.Run())
	}
}

// playInitramfs enters a slot that has no data partition.
func playInitramfs(dir string, trial bool) error {
	self, err := os.Executable()
	root := filepath.Join(dir, "root")
	if err := errors.Join(err, unix.Mount("", "/", "", unix.MS_PRIVATE|unix.MS_REC, "")); err != nil {
		return err
	}
	table := []mount{
		{source: "tmpfs", target: root, kind: "tmpfs"}, {source: "proc", target: root + "/proc", kind: "proc"},
	}
	for _, target := range []string{"/dev", "/sys", "/run"} {
		table = append(table, mount{source: "tmpfs", target: root + target, kind: "tmpfs"})
	}
	table = append(table, mount{source: dir + "/class", target: root + "/sys/class", flags: unix.MS_BIND})
	// With cgo, the test binary needs the host's libraries.
	for _, libraries := range []string{"/lib", "/lib64"} {
		table = append(table, mount{
			source: libraries, target: root + libraries, flags: unix.MS_BIND | unix.MS_REC, optional: true,
		})
	}
	if err := mountAll(&screen{out: io.Discard}, table); err != nil {
		return err
	}
	var errs []error
	for _, folder := range append([]string{"/usr/bin", "/tmp", "/root", paths.DataMount}, paths.Persistent...) {
		errs = append(errs, os.MkdirAll(root+folder, 0o755))
	}
	for target, source := range map[string]string{paths.Ctl: self, "/dev/null": "/dev/null", "/disk": dir + "/disk"} {
		errs = append(errs, os.WriteFile(root+target, nil, 0o644), unix.Mount(source, root+target, "", unix.MS_BIND, ""))
	}
	record := boot.Record{
		Slot: bootenv.B, Trial: trial, Manifest: manifest.Manifest{Version: version.MustParse("v1.36.3")},
		Disk: disk.Layout{Path: "/disk", SlotA: disk.Partition{Device: "/dev/vda3"}},
	}
	const fan = `{"controller": "fan", "minPWM": 55, "lowCelsius": 50, "fullCelsius": 70}`
	errs = append(errs, record.WriteFile(root+paths.BootRecord), durable.WriteFile(root+paths.Fan, []byte(fan), 0o644),
		unix.Mount("", root, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
	if err := errors.Join(append(errs, unix.Chroot(root), os.Chdir("/"))...); err != nil {
		return err
	}
	return unix.Exec(paths.Ctl, slotArgs, os.Environ())
}

// node is a running PID 1, seen from its console.
type node struct {
	t     *testing.T
	cmd   *exec.Cmd
	keys  io.Writer
	lines *bufio.Scanner
	seen  string
	state bootenv.Store
	// class stands in for /sys/class, and outlives the boot.
	class string
}

// powerOn boots slot B.
func powerOn(t *testing.T, state bootenv.State) *node {
	t.Parallel()
	dir := t.TempDir()
	n := &node{t: t, state: bootenv.Store{Path: dir + "/disk"}, class: dir + "/class"}
	for name, text := range map[string]string{
		"/hwmon/hwmon0/name": "fan", "/hwmon/hwmon0/pwm1": "0\n", "/thermal/thermal_zone0/temp": "60000",
	} {
		require.NoError(t, durable.WriteFile(n.class+name, []byte(text), 0o644))
	}
	require.NoError(t, os.WriteFile(n.state.Path, make([]byte, 2*bootenv.CopyDistance), 0o644))
	require.NoError(t, n.state.Write(state))
	self, err := os.Executable()
	require.NoError(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	n.cmd = exec.CommandContext(ctx, self)
	n.cmd.Args = []string{"initramfs", dir, fmt.Sprint(onTrial(bootenv.B, state, nil))}
	n.cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWIPC,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	n.keys, err = n.cmd.StdinPipe()
	require.NoError(t, err)
	out, err := n.cmd.StdoutPipe()
	require.NoError(t, err)
	n.cmd.Stderr, n.lines = n.cmd.Stdout, bufio.NewScanner(out)
	require.NoError(t, n.cmd.Start(), "the test needs user namespaces")
	t.Cleanup(func() { cancel(); _ = n.cmd.Wait() })
	return n
}

// waitFor reads on to a line with text in it, and returns all that it read.
func (n *node) waitFor(text string) string {
	n.t.Helper()
	start := len(n.seen)
	for n.lines.Scan() {
		if n.seen += n.lines.Text() + "\n"; strings.Contains(n.lines.Text(), text) {
			return n.seen[start:]
		}
	}
	require.Failf(n.t, "the console ended", "waiting for %q after:\n%s", text, n.seen)
	return ""
}

// ask has the console's stand-in do something, and returns its answer.
func (n *node) ask(line string) string {
	n.t.Helper()
	fmt.Fprintln(n.keys, line)
	return strings.NewReplacer(prompt, "", endOfAnswer+"\n", "").Replace(n.waitFor(endOfAnswer))
}

// runsConsole reports whether one of PID 1's children is a console.
func (n *node) runsConsole() bool {
	stats, _ := filepath.Glob("/proc/[0-9]*/status")
	return slices.ContainsFunc(stats, func(path string) bool {
		status, _ := os.ReadFile(path) // The process may have ended.
		args, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "cmdline"))
		return strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", n.cmd.Process.Pid)) &&
			strings.HasPrefix(string(args), "ctl\x00console\x00")
	})
}

// end returns how the kernel reports the namespace's end: HUP for a reboot, and INT for a power-off.
func (n *node) end() syscall.Signal {
	_ = n.cmd.Wait()
	return n.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal()
}
