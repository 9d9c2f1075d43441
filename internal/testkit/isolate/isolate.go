//go:build linux

// Package isolate lets a test change links, routes and firewall rules without touching the host's.
package isolate

import (
	"flag"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	parentVariable = "MONOK8S_TEST_PARENT"
	timeLimit      = 3 * time.Minute
)

// Test runs the calling test again, in a process with a user, network,
// mount and hostname namespace of its own. It is true only in that process.
func Test(t *testing.T) bool {
	t.Helper()
	parent := os.Getenv(parentVariable)
	if parent == "" {
		t.Parallel()
		rerun(t)
		return false
	}
	require.Len(t, strings.Fields(parent), len(namespaces(t)), "%s is not for people to set", parentVariable)
	for _, name := range namespaces(t) {
		require.NotContains(t, parent, name, "a namespace is shared with the host")
	}
	require.NoError(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	for _, dir := range []string{"/run", "/sys/class/net"} {
		require.NoError(t, unix.Mount("tmpfs", dir, "tmpfs", 0, ""))
	}
	return true
}

func namespaces(t *testing.T) (names []string) {
	for _, kind := range []string{"user", "net", "mnt", "uts"} {
		name, err := os.Readlink("/proc/thread-self/ns/" + kind)
		require.NoError(t, err)
		names = append(names, name)
	}
	return names
}

func rerun(t *testing.T) {
	t.Helper()
	args := []string{"-test.run=^" + t.Name() + "$", "-test.v", "-test.timeout=" + timeLimit.String()}
	flag.Visit(func(given *flag.Flag) {
		if given.Name == "test.gocoverdir" || strings.HasPrefix(given.Name, "rapid.") {
			args = append(args, "-"+given.Name+"="+given.Value.String())
		}
	})
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Env = append(os.Environ(),
		parentVariable+"="+strings.Join(namespaces(t), " "),
		"PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWUTS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   unix.SIGKILL,
	}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "in a user namespace, which this machine must allow:\n%s", out)
	require.Contains(t, string(out), "--- PASS: "+t.Name())
}
