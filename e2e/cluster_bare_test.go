//go:build e2e

package e2e

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/status"
)

// A release without Kubernetes boots here in a second, on a network that the test runs.
func bare(version string) qemutest.Release {
	return qemutest.Release{Version: version, Board: nstest.Board}
}

func bootBare(t *testing.T) (*group, *nstest.Node) {
	g := newBareGroup(t, 1)
	g.installFirst(t, bare("v1.36.3"), func(*spec) {})
	g.nodes[0].PowerOn()
	g.nodes[0].WaitForReady()
	return g, g.nodes[0]
}

func TestClusterBareNodeNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	g, node := bootBare(t)
	gateway, ahead := g.network.Gateway().Addr().String(), serveNTP(t, g.network)
	serveDNS(t, g.network)
	right := func(s *spec) {
		s.Network.ManagementGateway = gateway
		s.Network.DNSNameservers, s.Network.NTPServers = []string{gateway}, []string{gateway}
	}
	set := func(t *testing.T, change func(*spec)) (fix func()) {
		g.change(t, node, change)
		return func() { g.change(t, node, right) }
	}
	g.change(t, node, right)
	const inUse = "192.0.2.11/24 is also in use by 02:00:c0:00:02:01"
	for _, fault := range []struct {
		name, check, words string
		onScreen           bool
		cause              func(*testing.T) (fix func())
	}{
		{"no carrier", "link", "eth0 has no carrier", true, func(*testing.T) func() { return node.Unplug() }},
		{"no carrier since the boot", "link", "eth0 has no carrier", true, func(*testing.T) func() {
			plug := node.Unplug()
			node.Reboot("ctl reboot")
			return plug
		}},
		{"a wrong gateway", "gateway", "192.0.2.99 doesn't answer", false, func(t *testing.T) func() {
			return set(t, func(s *spec) { s.Network.ManagementGateway = "192.0.2.99" })
		}},
		{"an address in use", "address", inUse, false, func(t *testing.T) func() {
			return g.network.Claim(t, "192.0.2.11/32")
		}},
		{"dead DNS", "dns", "192.0.2.53 doesn't answer", false, func(t *testing.T) func() {
			return set(t, func(s *spec) { s.Network.DNSNameservers = []string{"192.0.2.53"} })
		}},
		{"a wrong clock", "clock", "72h0m0s behind " + gateway, false, func(*testing.T) func() {
			ahead.Store(int64(72 * time.Hour))
			return func() { ahead.Store(0) }
		}},
		{"a full disk", "disk", "the largest are /var/hoard", false, func(*testing.T) func() {
			node.Shell("busybox fallocate -l $(df -Pk /data | awk 'NR == 2 { print $4 - 100 }')k /var/hoard")
			awaitShell(node, "Problem   the data partition is full", "ctl status --brief")
			return func() { node.Shell("rm /var/hoard; sync -f /data") } // The next case cuts the power.
		}},
		{"a bad config", "config", "monok8s.yaml:1: spec.nodeNmae", true, func(t *testing.T) func() {
			node.PowerCut()
			misspelt := []disk.File{{Name: "monok8s.yaml", Data: []byte("spec: {nodeNmae: a}")}}
			require.NoError(t, disk.ReplaceConfig(node.DiskPath(), misspelt))
			node.PowerOn()
			return func() { g.change(t, node, right) }
		}},
	} {
		g.network.Case(fault.name, func(t *testing.T) {
			fix := fault.cause(t)
			awaitCause(node, fault.check, fault.words)
			if fault.onScreen {
				assert.Contains(t, strings.Join(strings.Fields(node.Shell("ctl status --brief")), " "), fault.words)
			}
			fix()
			awaitCause(node, "", "")
		})
	}
}

func TestClusterBareNodeIsManagedRemotely(t *testing.T) {
	t.Parallel()
	g, node := bootBare(t)
	const metrics = "http://192.0.2.11:9100/metrics"
	awaitPage := func(want, url string) { awaitText(node, want, func() (string, error) { return g.get(url) }) }
	service := func(name string, command ...string) v1alpha1.ServiceSpec {
		return v1alpha1.ServiceSpec{Name: name, Command: command}
	}

	g.network.Case("a client with no certificate gets nothing", func(t *testing.T) {
		conn, err := g.network.Dial(t.Context(), "tcp", "192.0.2.11:10280")
		require.NoError(t, err)
		defer conn.Close()
		_, err = tls.Client(conn, &tls.Config{InsecureSkipVerify: true}).Read(make([]byte, 1))
		assert.ErrorContains(t, err, "certificate required")
	})

	g.network.Case("only the service that changed is restarted", func(t *testing.T) {
		g.change(t, node, func(s *spec) {
			s.Services = []v1alpha1.ServiceSpec{
				service("stays", "/bin/sleep", "9000"),
				service("changes", "/bin/sleep", "9001"),
				service("goes", "/bin/sleep", "9002"),
			}
		})
		before := node.WaitUntil(func(r status.Report) bool { return len(r.Services) == 3 }).Services
		assert.Equal(t, "Changed: spec.metricsAddress, spec.services\n", g.change(t, node, func(s *spec) {
			web := service("changes", "/bin/busybox", "httpd", "-f", "-p", "8080", "-h", "/etc")
			s.Services, s.MetricsAddress = []v1alpha1.ServiceSpec{s.Services[0], web}, ":9100"
		}))
		after := node.WaitUntil(func(r status.Report) bool {
			return len(r.Services) == 2 && r.Services[1].PID != before[1].PID
		}).Services
		assert.Equal(t, before[0], after[0])
		for _, line := range []string{
			`monok8s_step_done{step="LoadConfig"} 1`,
			`monok8s_service_restarts_total{name="stays"} 0`,
			`monok8s_slot_info{running="true",slot="A",version="v1.36.3"} 1`,
		} {
			awaitPage(line, metrics)
		}
	})

	g.network.Case("a config that cuts the node off undoes itself, and one that is confirmed stays", func(t *testing.T) {
		g.change(t, node, func(s *spec) {
			s.Network.ManagementCIDR, s.Network.ManagementGateway = "198.51.100.11/24", ""
		}, "--try", "8s")
		awaitConsole(node, "eth0 has 198.51.100.11/24")
		assert.Contains(t, g.must(t, node, "net"), "192.0.2.11/24")
		_, err := g.on(node, "config", "confirm")
		assert.ErrorContains(t, err, "no config is being tried")

		g.change(t, node, func(s *spec) { s.Network.DNSSearchDomains = []string{"kept.example"} }, "--try", "1h")
		g.must(t, node, "config", "confirm")
		g.change(t, node, func(s *spec) { s.Network.DNSSearchDomains = []string{"tried.example"} }, "--try", "1h")
		awaitShell(node, "tried.example", "cat /etc/resolv.conf")
		node.PowerCycle()
		assert.Regexp(t, "Search: +kept.example\n", g.must(t, node, "net"))
	})

	g.network.Case("IPv6, an MTU and routes are set, and outlast a link that goes down", func(t *testing.T) {
		g.network.Claim(t, "2001:db8::1/64")
		g.change(t, node, func(s *spec) {
			s.Network.ManagementIPv6CIDR, s.Network.ManagementIPv6Gateway = "2001:db8::11/64", "2001:db8::1"
			s.Network.ManagementMTU = 1400
			s.Network.Routes = []v1alpha1.RouteSpec{{To: "203.0.113.0/24", Via: "192.0.2.7"}}
		})
		awaitPage("node-1", "http://[2001:db8::11]:8080/hostname")
		node.Shell("ip link set eth0 down")
		awaitText(node, "default via 2001:db8::1", func() (string, error) { return node.Try("ip -6 route") })
		out, err := g.ctl("--node", "2001:db8::11", "net")
		require.NoError(t, err)
		assert.Regexp(t, `(?s)eth0 +up +\S+ +1400 .*203.0.113.0/24 +192.0.2.7 `, out)
	})

	g.network.Case("the firewall lets in only what the node serves, and what is allowed", func(t *testing.T) {
		const page, page6 = "http://192.0.2.11:8080/hostname", "http://[2001:db8::11]:8080/hostname"
		awaitDropped := func(url string) {
			awaitError(node, "deadline exceeded", func() (string, error) { return g.get(url) })
		}
		g.change(t, node, func(s *spec) { s.Network.Firewall = true })
		awaitDropped(page)
		awaitDropped(page6)
		awaitPage("monok8s_node_info", metrics)
		g.change(t, node, func(s *spec) {
			s.Network.FirewallAllow = []string{"tcp/8080@192.0.2.7", "tcp/8000-8100@2001:db8::/64"}
		})
		awaitPage("node-1", page6)
		awaitDropped(page)
		g.change(t, node, func(s *spec) { s.Network.Firewall = false })
		awaitPage("node-1", page)
	})

	g.network.Case("a blank disk is formatted, a used one is not, and a missing one takes no writes", func(t *testing.T) {
		blank, foreign := loopDisk(t, ""), loopDisk(t, "someone's data")
		plugIn := func() { node.Shell("mknod /dev/blank b " + blank + "; mknod /dev/foreign b " + foreign) }
		plugIn()
		// As a cut in the middle of mke2fs leaves it.
		node.Shell("echo half | dd of=/dev/blank bs=4k seek=1")
		node.Shell("echo monok8s is formatting this disk | dd of=/dev/blank bs=32 seek=$((64 * 32768 - 1))")
		g.change(t, node, func(s *spec) {
			s.Disks = []v1alpha1.DiskSpec{
				{Device: "/dev/blank", MountPoint: "/var/lib/storage"}, {Device: "/dev/foreign", MountPoint: "/mnt/foreign"},
			}
			s.WritablePaths = []string{"/opt/shop/state"}
		})
		awaitConsole(node, "/dev/foreign has something on it that is not ext4")
		assert.Equal(t, "someone's data", node.Shell("head -c 14 /dev/foreign"))
		awaitShellError(node, "/opt/other: Read-only file system", "echo >/opt/other")
		node.Shell("echo one >/var/lib/storage/f; echo two >/opt/shop/state/f")
		g.change(t, node, func(s *spec) { s.Disks = s.Disks[:1] })
		user, err := os.Open(node.Path("/var/lib/storage/f"))
		require.NoError(t, err)
		g.change(t, node, func(s *spec) { s.Disks = nil }, "--try", "5s")
		awaitShellError(node, "/var/lib/storage/f", "cat /var/lib/storage/f")
		awaitShell(node, "one", "cat /var/lib/storage/f")
		require.NoError(t, user.Close())
		node.Reboot("ctl reboot")
		awaitShell(node, "is no disk", "ctl status")
		awaitShellError(node, "Read-only", "touch /var/lib/storage/f")
		plugIn()
		awaitShell(node, "one\ntwo", "cat /var/lib/storage/f /opt/shop/state/f")
		g.change(t, node, func(s *spec) { s.Disks = nil })
		node.WaitForReady()
	})

	g.network.Case("a release is downloaded through a proxy, from a server with a private CA", func(t *testing.T) {
		outside, next := serveOutside(t, g.network), bare("v1.36.3-r1")
		upgrade := []string{"upgrade", "apply", outside.serveFile(next.File(t)), "--checksum", next.Checksum(t)}
		g.change(t, node, func(s *spec) { s.Network.HTTPProxy = outside.proxyURL })
		_, err := g.on(node, upgrade...)
		require.ErrorContains(t, err, "unknown authority")
		g.change(t, node, func(s *spec) { s.ExtraCAs = []string{outside.ca} })
		assert.Contains(t, g.must(t, node, upgrade...), "rebooting")
		node.WaitUntil(func(r status.Report) bool { return r.Version == next.Version && !r.Trial })
		awaitPage(`monok8s_upgrade_info{phase="committed",version="v1.36.3-r1"} 1`, metrics)
		assert.Contains(t, g.must(t, node, "logs", "-f", "--previous"), "remote command")
	})

	g.network.Case("a reset erases data and the applied config, and keeps the release", func(t *testing.T) {
		_, err := g.on(node, "reset")
		require.ErrorContains(t, err, "exit status 2")
		require.Contains(t, node.Shell("ls /data/opt"), "shop")
		g.must(t, node, "reset", "--yes")
		report := node.WaitUntil(func(r status.Report) bool { return len(r.Services) == 0 && r.Booted() })
		assert.Equal(t, "v1.36.3-r1", report.Version)
		assert.NotContains(t, node.Shell("ls /data/opt"), "shop")
	})

	g.network.Case("it rolls back, and reboots", func(t *testing.T) {
		g.must(t, node, "rollback")
		node.WaitUntil(func(r status.Report) bool { return r.Version == "v1.36.3" && !r.Trial && r.Booted() })
		node.AwaitReboot(func() { g.must(t, node, "reboot") })
		assert.Regexp(t, "Committed: +A\nTrial: +none", g.must(t, node, "bootenv", "show"))
	})
}

// loopDisk returns the major and minor number of a disk that starts with some text.
func loopDisk(t *testing.T, start string) string {
	file := filepath.Join(t.TempDir(), "disk")
	require.NoError(t, os.WriteFile(file, []byte(start), 0o600))
	require.NoError(t, os.Truncate(file, 64<<20))
	return attachLoop(t, file)
}

// attachLoop returns the major and minor number of a disk with a file's content.
func attachLoop(t *testing.T, file string) string {
	out, err := command.Run(t.Context(), "losetup", "--find", "--show", file)
	require.NoError(t, err)
	device := strings.TrimSpace(string(out))
	// Held open, it is detached only when the test's process lets go, however that ends.
	held, err := os.Open(device)
	require.NoError(t, err)
	t.Cleanup(func() { held.Close() })
	_, err = command.Run(t.Context(), "losetup", "--detach", device)
	require.NoError(t, err)
	return fmt.Sprint(unix.Major(disk.Number(device)), unix.Minor(disk.Number(device)))
}
