package status

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/supervise"
)

var sample = Report{
	Node: "gw1", Version: "v1.36.3-r1", Kubernetes: "v1.36.3", Board: "qemu-aarch64",
	Slot: "B", SlotA: "v1.36.3", SlotB: "v1.36.3-r1", Trial: true, Phase: Booting,
	Network: Network{
		Hostname: "gw1", Iface: "eth0", Address: "192.0.2.10/24", Gateway: "192.0.2.1",
		Nameservers: []string{"192.0.2.1"}, DHCP: true,
	},
	Steps: []Step{
		{Name: "LoadConfig", State: Done, Took: 120 * time.Millisecond, Attempts: 1},
		{Name: "StartServices", State: Retrying, Took: 3 * time.Second, Attempts: 2, Error: "first\nsecond"},
		{Name: "VerifyAndCommit", State: Waiting},
	},
	Services: []supervise.State{
		{Name: "containerd", Running: true, PID: 212},
		{Name: "kubelet", Restarts: 3, LastExit: "exit status 1"},
	},
	Upgrade:  "verifying v1.36.3-r1",
	Problems: []string{"monok8s.yaml:3: bad \x1b[2J\nmonok8s.yaml:4: worse"},
}

func golden(t *testing.T, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return string(data)
}

func TestReportForAPersonAndForAScript(t *testing.T) {
	var text strings.Builder
	sample.WriteText(&text)
	assert.Equal(t, golden(t, "report.txt"), text.String())

	data, err := json.Marshal(sample)
	require.NoError(t, err)
	assert.JSONEq(t, golden(t, "report.json"), string(data))
}

// listen leaves its socket behind when it is closed, as a killed agent does.
func listen(t *testing.T) *net.UnixListener {
	t.Chdir(t.TempDir()) // A socket's path must be short.
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: "status.sock"})
	require.NoError(t, err)
	listener.SetUnlinkOnClose(false)
	return listener
}

func TestNewAgentTakesOverAKilledOnesSocket(t *testing.T) {
	listen(t).Close()
	_, err := Fetch(t.Context(), "status.sock")
	require.ErrorIs(t, err, ErrNoAgent)

	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- Serve(ctx, "status.sock", func() Report { return sample }) }()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		got, err := Fetch(ctx, "status.sock")
		require.NoError(t, err)
		assert.Equal(t, sample, got)
	}, time.Minute, 10*time.Millisecond)

	cancel()
	require.NoError(t, <-served)
	_, err = Fetch(t.Context(), "status.sock")
	assert.ErrorIs(t, err, ErrNoAgent)
}

func TestHungAgentDoesNotHangTheCaller(t *testing.T) {
	defer listen(t).Close()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := Fetch(ctx, "status.sock")
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}
