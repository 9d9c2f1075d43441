package drivers

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/testkit/isolate"
)

func TestTheSocketReportsAnOverflowAndThenWorksAgain(t *testing.T) {
	if !isolate.Test(t) { // The uevents must reach nobody else.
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
