//go:build linux

package nstest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/sandbox"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/status"
)

// Board is the one that these nodes' releases are for.
const Board = sandbox.Board

// waitLimit bounds each wait. The longest is for a release that fails its trial.
const waitLimit = 15 * time.Minute

// Node lasts no longer than its test. Its methods end the test when they fail,
// so they are for the test's own goroutine.
type Node struct {
	Name    string
	Address netip.Addr

	t    *testing.T
	node sandbox.Node
	dir  string
	// switchedOn is what the test last asked for. The node may have gone off by itself since.
	switchedOn bool
}

// Blank returns a node with no disk yet. Its name and address end in number.
func (n *Network) Blank(t *testing.T, number byte) *Node {
	t.Helper()
	node, err := n.sandbox.AddNode(int(number))
	require.NoError(t, err)
	return n.adopt(t, node)
}

func (n *Network) adopt(t *testing.T, added sandbox.Node) *Node {
	node := &Node{Name: added.Name(), Address: added.Address(), t: t, node: added, dir: t.TempDir()}
	node.switchedOn = node.state().On
	n.nodes = append(n.nodes, node)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(node.diagnostics())
		}
		node.PowerCut()
	})
	return node
}

func (n *Node) state() sandbox.State {
	n.t.Helper()
	state, err := n.node.State(context.Background())
	require.NoError(n.t, err)
	return state
}

func (n *Node) do(action sandbox.Action) (changed bool) {
	n.t.Helper()
	changed, err := n.node.Do(context.Background(), action)
	require.NoError(n.t, err)
	return changed
}

// Config returns the path of the least config that the node needs here.
func (n *Node) Config() string {
	n.t.Helper()
	path := filepath.Join(n.dir, "cluster.env")
	text := fmt.Appendf(nil, `MKS_SHARED_KERNEL=true
MKS_MANAGEMENT_IFACE=eth0
MKS_HOSTNAME=%s
MKS_MANAGEMENT_CIDR=%s
MKS_MANAGEMENT_GATEWAY=%s
`, n.Name, netip.PrefixFrom(n.Address, sandbox.Gateway.Bits()), sandbox.Gateway.Addr())
	require.NoError(n.t, durable.WriteFile(path, text, 0o644))
	return path
}

// DiskPath returns the path of the node's disk image.
func (n *Node) DiskPath() string { return n.node.DiskPath() }

// Install runs `ctl install` on the disk of a node that is off.
func (n *Node) Install(release qemutest.Release, flags ...string) {
	n.t.Helper()
	args := append([]string{"install", "--yes", "--disk", n.DiskPath(), "--image", release.File(n.t)}, flags...)
	_, err := command.Run(n.t.Context(), qemutest.Ctl(n.t), args...)
	require.NoError(n.t, err)
}

// Case runs one part of a story as a subtest. If it fails, the story ends.
func (n *Node) Case(name string, test func(t *testing.T)) {
	n.t.Helper()
	qemutest.Case(&n.t, name, test)
}

// PowerOn starts a node that is off, and doesn't wait for it to boot.
func (n *Node) PowerOn() {
	n.t.Helper()
	require.True(n.t, n.do(sandbox.Start), "the node is on already")
	n.switchedOn = true
}

// PowerCut stops the node at once. What it had not synced to its data partition is lost.
func (n *Node) PowerCut() {
	n.t.Helper()
	n.switchedOn = false
	n.do(sandbox.Cut)
	require.Empty(n.t, n.state().Failure, "%s had failed", n.Name)
}

// PowerOff runs `ctl poweroff`, and returns once the node is off.
func (n *Node) PowerOff() {
	n.t.Helper()
	n.switchedOn = false
	n.askToShutDown("ctl poweroff")
	n.Eventually(func() error {
		if n.IsOn() {
			return errors.New("the node is still on")
		}
		return nil
	})
	require.Empty(n.t, n.state().Failure, "%s had failed", n.Name)
}

// Partition drops the node's traffic, also across reboots. Its link keeps its carrier.
func (n *Node) Partition() (heal func()) {
	n.t.Helper()
	n.do(sandbox.Partition)
	return func() { n.do(sandbox.Heal) }
}

// Unplug takes the carrier from the node's link, also across reboots.
func (n *Node) Unplug() (plug func()) {
	n.t.Helper()
	n.do(sandbox.Unplug)
	return func() { n.do(sandbox.Plug) }
}

// IsOn reports whether the node has power.
func (n *Node) IsOn() bool {
	n.t.Helper()
	return n.state().On
}

// PowerCycle cuts the power and brings it back.
func (n *Node) PowerCycle() {
	n.t.Helper()
	n.PowerCut()
	n.PowerOn()
}

// Path returns where the host sees a file of the running node. No absolute link may be on the way.
// Any goroutine may call it.
func (n *Node) Path(name string) string {
	state, _ := n.node.State(context.Background()) // Without a state, the path is one that doesn't exist.
	return state.Path(name)
}

// Try runs a line of sh on the node, and returns its output. The line ends at the first command that fails.
func (n *Node) Try(script string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	enter, err := n.node.Enter(ctx)
	if err != nil {
		return "", err
	}
	out, err := command.Run(ctx, enter[0], append(enter[1:], "/bin/sh", "-ec", script)...)
	return strings.TrimSpace(string(out)), err
}

// Shell returns the output of a line of sh that must succeed.
func (n *Node) Shell(script string) string {
	n.t.Helper()
	out, err := n.Try(script)
	require.NoError(n.t, err, "%s\n%s", script, out)
	return out
}

// Eventually calls check until it returns nil.
func (n *Node) Eventually(check func() error) {
	n.t.Helper()
	n.Within(waitLimit, check)
}

// Within is Eventually for what takes far less than a boot.
func (n *Node) Within(limit time.Duration, check func() error) {
	n.t.Helper()
	if end, ok := n.t.Deadline(); ok {
		limit = min(limit, time.Until(end)-time.Minute)
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	require.NoError(n.t, retry.Backoff{First: 50 * time.Millisecond, Max: 2 * time.Second}.Do(ctx, func() error {
		if state := n.state(); n.switchedOn && !state.On {
			return retry.Permanent(fmt.Errorf("%s has gone off: %s", n.Name, cmp.Or(state.Failure, "it powered off")))
		}
		return check()
	}))
}

// WaitUntil returns the first status that passes check.
func (n *Node) WaitUntil(check func(status.Report) bool) (report status.Report) {
	n.t.Helper()
	n.Eventually(func() (err error) {
		if report, err = n.node.Report(context.Background()); err == nil && !check(report) {
			err = fmt.Errorf("the node says: %+v", report)
		}
		return err
	})
	return report
}

// Status returns what `ctl status` reports.
func (n *Node) Status() status.Report {
	n.t.Helper()
	return n.WaitUntil(func(status.Report) bool { return true })
}

// WaitForReady waits for every step of a boot. Without dm-verity on the host, the phase stays Degraded.
func (n *Node) WaitForReady() status.Report {
	n.t.Helper()
	return n.WaitUntil(status.Report.Booted)
}

// Reboot runs `ctl reboot`, or another line that ends in one, and returns once that boot is over.
func (n *Node) Reboot(line string) {
	n.t.Helper()
	n.AwaitReboot(func() { n.askToShutDown(line) })
}

// askToShutDown is Shell for a line that begins a shutdown, which may kill the line before it has exited.
func (n *Node) askToShutDown(line string) {
	n.t.Helper()
	out, err := n.Try(line)
	// nsenter ends by the signal that has ended its child.
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.Exited() {
		require.NoError(n.t, err, "%s\n%s", line, out)
	}
}

// AwaitReboot calls cause, and returns once the boot that was running has ended.
func (n *Node) AwaitReboot(cause func()) {
	n.t.Helper()
	pid := n.state().PID
	cause()
	n.Eventually(func() error {
		if n.state().PID == pid {
			return errors.New("the node has not rebooted")
		}
		return nil
	})
}

// Console returns all that the node has printed, in every boot.
func (n *Node) Console() string {
	n.t.Helper()
	text, err := n.node.Console()
	require.NoError(n.t, err)
	return text
}

// diagnostics returns the end of the node's console and logs.
func (n *Node) diagnostics() string {
	lines := strings.Split(n.Console(), "\n")
	// A node that is off has no logs.
	logs, _ := n.Try(`set +e; ctl status; cd ` + paths.Logs + `
		{ tail -n 15 *.log; tail -n 4 /var/log/pods/kube-system_*/*/*.log; } | cut -c 1-300`)
	console := strings.Join(lines[max(0, len(lines)-120):], "\n")
	return fmt.Sprintf("The console of %s ended with:\n%s\n%s", n.Name, console, logs)
}
