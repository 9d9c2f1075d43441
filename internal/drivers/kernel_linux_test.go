package drivers

import (
	"context"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// inOwnNamespace reports whether the test has a network namespace of its own, where its uevents reach nobody else. If
// not, it runs the test again in one.
func inOwnNamespace(t *testing.T) bool {
	const name = "in-own-namespace"
	if os.Args[0] == name {
		return true
	}
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self, "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
	cmd.Args[0] = name
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
	}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return false
}

func TestTheSocketReportsAnOverflowAndThenWorksAgain(t *testing.T) {
	if !inOwnNamespace(t) {
		return
	}
	events, err := Listen()
	require.NoError(t, err)
	defer events.Close()
	sender, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_KOBJECT_UEVENT)
	require.NoError(t, err)
	send := func(event string) {
		require.NoError(t, unix.Sendto(sender, []byte(event), 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: 1}))
	}
	for range 50_000 {
		send("add@/old\x00")
	}
	_, err = events.Next(t.Context())
	require.ErrorIs(t, err, ErrEventsLost)

	send("add@/new\x00")
	event, err := events.Next(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "add@/new\x00", event)

	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	assert.NoError(t, new(Loader).Follow(ctx, events), "it ends with its context")
}
