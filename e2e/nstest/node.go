//go:build linux

package nstest

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/status"
)

// Board is the one that these nodes' releases are for.
const Board = "namespaces-amd64"

// patience bounds each wait. The longest is for a release that fails its trial.
const patience = 15 * time.Minute

// Node lasts no longer than its test. Its methods end the test when they fail,
// so they are for the test's own goroutine.
type Node struct {
	Name    string
	Address netip.Addr

	t       *testing.T
	network *Network
	dir     string
	console *os.File
	pid     atomic.Int64 // of its init, or 0
	cut     context.CancelFunc
	off     chan error // nil while it is switched off
}

// Blank returns a node with no disk yet. Its name and address end in number.
func (n *Network) Blank(t *testing.T, number byte) *Node {
	t.Helper()
	address := gateway.Addr().As4()
	address[3] = 10 + number
	node := &Node{Name: fmt.Sprint("node-", number), Address: netip.AddrFrom4(address), t: t, network: n, dir: t.TempDir()}
	var err error
	node.console, err = os.OpenFile(filepath.Join(node.dir, "console"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	require.NoError(t, err)
	n.nodes = append(n.nodes, node)
	before := hostSysctls()
	t.Cleanup(func() {
		defer node.console.Close()
		if t.Failed() {
			t.Log(node.lastWords())
		}
		node.PowerCut()
		require.Equal(t, before, hostSysctls(), "the node changed the host")
	})
	return node
}

func hostSysctls() map[string]string {
	values := map[string]string{"net/netfilter/nf_conntrack_max": "", "net/netfilter/nf_conntrack_buckets": "", "net/ipv4/ip_forward": "", "kernel/hostname": ""}
	for name := range kubeletSysctls {
		values[name] = ""
	}
	for name := range values {
		value, _ := os.ReadFile("/proc/sys/" + name) // One that is missing stays so.
		values[name] = string(value)
	}
	return values
}

// Boot installs a release, powers it on, and waits until the node is Ready.
func (n *Network) Boot(t *testing.T, number byte, release qemutest.Release) *Node {
	t.Helper()
	node := n.Blank(t, number)
	node.Install(release, "--config", node.Config())
	node.PowerOn()
	node.WaitForReady()
	return node
}

// Config returns the path of the least config that the node needs here.
func (n *Node) Config() string {
	n.t.Helper()
	path := filepath.Join(n.dir, "cluster.env")
	text := fmt.Appendf(nil, "MKS_SHARED_KERNEL=true\nMKS_MANAGEMENT_IFACE=eth0\nMKS_HOSTNAME=%s\nMKS_MANAGEMENT_CIDR=%s\nMKS_MANAGEMENT_GATEWAY=%s\n",
		n.Name, netip.PrefixFrom(n.Address, gateway.Bits()), gateway.Addr())
	require.NoError(n.t, durable.WriteFile(path, text, 0o644))
	return path
}

// DiskPath returns the path of the node's disk image.
func (n *Node) DiskPath() string { return filepath.Join(n.dir, "disk") }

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
	require.Nil(n.t, n.off, "the node is on already")
	ctx, cut := context.WithCancel(context.Background())
	off := make(chan error, 1)
	n.cut, n.off = cut, off
	go func() { off <- n.keepPowered(ctx) }()
}

// PowerCut stops the node at once. What it had not synced to its data partition is lost.
func (n *Node) PowerCut() {
	n.t.Helper()
	if off := n.off; off != nil {
		n.off = nil
		n.cut()
		require.NoError(n.t, <-off)
		fmt.Fprintln(n.console, "--- power cut ---")
	}
}

// PowerCycle cuts the power and brings it back.
func (n *Node) PowerCycle() {
	n.t.Helper()
	n.PowerCut()
	n.PowerOn()
}

// Path returns where the host sees a file of the running node. No absolute link may be on the way.
func (n *Node) Path(name string) string { return fmt.Sprintf("/proc/%d/root%s", n.pid.Load(), name) }

// Try runs a line of sh on the node, and returns its output.
func (n *Node) Try(script string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	pid := fmt.Sprint(n.pid.Load())
	// Any sooner, the process still has the host's files.
	if _, err := os.Stat(n.Path(paths.BootStateEnv)); err != nil {
		return "", errors.New("the node is not up")
	}
	out, err := command.Command{
		Name: "nsenter", Args: []string{"--target", pid, "--all", "--root", "--wd", "/bin/sh", "-c", script}, Env: []string{"PATH=" + paths.SearchPath},
	}.Run(ctx)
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
	n.Within(patience, check)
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
		if len(n.off) > 0 {
			return retry.Permanent(errors.New("the node has switched off"))
		}
		return check()
	}))
}

// WaitUntil returns the first status that passes check.
func (n *Node) WaitUntil(check func(status.Report) bool) (report status.Report) {
	n.t.Helper()
	n.Eventually(func() (err error) {
		if report, err = status.Fetch(context.Background(), n.Path(paths.StatusSocket)); err == nil && !check(report) {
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

// WaitForReady waits for every step of a boot. The phase stays Degraded here, for want of dm-verity.
func (n *Node) WaitForReady() status.Report {
	n.t.Helper()
	return n.WaitUntil(status.Report.Booted)
}

// Reboot runs `ctl reboot`, or another line that ends in one, and returns once that boot is over.
func (n *Node) Reboot(line string) {
	n.t.Helper()
	pid := n.pid.Load()
	n.Shell(line)
	n.Eventually(func() error {
		if n.pid.Load() == pid {
			return errors.New("the node has not rebooted")
		}
		return nil
	})
}

// Console returns all that the node has printed, in every boot.
func (n *Node) Console() string {
	text, _ := os.ReadFile(n.console.Name()) // It is there as long as the node is.
	return string(text)
}

func (n *Node) lastWords() string {
	lines := strings.Split(n.Console(), "\n")
	logs, _ := n.Try("ctl status; cd " + paths.Logs + "; tail -n 15 *.log | cut -c 1-300; tail -n 4 /var/log/pods/kube-system_*/*/*.log | cut -c 1-300") // A node that is off has none.
	return fmt.Sprintf("The console of %s ended with:\n%s\n%s", n.Name, strings.Join(lines[max(0, len(lines)-120):], "\n"), logs)
}
