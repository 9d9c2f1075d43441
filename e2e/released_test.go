//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/status"
)

func TestClusterBareNodeOfTheLastReleaseUpgradesAndGoesBack(t *testing.T) {
	last, key := buildLastRelease(t), filepath.Join(t.TempDir(), "site")
	last.run(t, "image", "keygen", key)
	next := bare(releasedVersion + "-r1")
	next.Flags = []string{"--key", key + ".key"}
	// This release's agent runs, but never finishes its boot: a file is where the config wants a writable folder.
	unhealthy := next
	unhealthy.Files = map[string]string{"/opt/shop": ""}
	next.File(t)
	unhealthy.File(t)
	t.Parallel()

	g := newBareGroup(t, 1)
	node := g.nodes[0]
	last.install(t, g, last.bare)
	apply := func(t *testing.T, r qemutest.Release, flags ...string) {
		last.on(t, g, node, append([]string{"upgrade", "apply", g.network.Serve(r.File(t))}, flags...)...)
	}
	// A trial boots with the config in force whatever its record says, so the checks need an ordinary boot.
	commitAndReboot := func(version, slot string) {
		awaitCommitted(node, version, slot)
		node.Reboot("ctl reboot")
		awaitCommitted(node, version, slot)
	}
	domain := "released.example"
	// checkStored reads what has been stored so far, with the ctl of both releases.
	checkStored := func(t *testing.T) {
		assert.Equal(t, "stock\norders", node.Shell("cat /var/stock /opt/shop/state/orders"))
		assert.Contains(t, node.Shell("cat /etc/resolv.conf"), domain)
		config := g.must(t, node, "config", "get")
		assert.Contains(t, config, domain)
		assert.Equal(t, config, last.on(t, g, node, "config", "get"))
		assert.Empty(t, node.Status().ConfigError)
	}

	g.network.Case("the last release stores a config and files", func(t *testing.T) {
		awaitCommitted(node, releasedVersion, "A")
		public, err := os.ReadFile(key + ".pub")
		require.NoError(t, err)
		lines := strings.Split(strings.TrimSpace(string(public)), "\n")
		last.on(t, g, node, "config", "apply", edited(t, last.on(t, g, node, "config", "get"), func(s *spec) {
			s.TrustedReleaseKeys, s.WritablePaths = lines[len(lines)-1:], []string{"/opt/shop/state"}
			s.Network.DNSSearchDomains = []string{domain}
		}))
		awaitShell(node, domain, "cat /etc/resolv.conf")
		node.Eventually(func() error {
			_, err := node.Try("echo stock >/var/stock; echo orders >/opt/shop/state/orders")
			return err
		})
		checkStored(t)
	})

	g.network.Case("it reads the release and the catalog that the checkout writes", func(t *testing.T) {
		assert.Contains(t, last.run(t, "image", "inspect", next.File(t), "--pubkey", key+".pub"), next.Version)
		catalog := filepath.Join(t.TempDir(), "catalog.yaml")
		last.run(t, "catalog", "add", catalog, last.bare, "--url", "last.img.zst")
		_, err := g.ctl("catalog", "add", catalog, next.File(t), "--url", "next.img.zst", "--stable")
		require.NoError(t, err)
		plan := last.run(t, "upgrade", "plan", "--catalog", catalog, "--from", releasedVersion, "--to", "stable")
		assert.Contains(t, plan, next.Version)
	})

	g.network.Case("a trial of the checkout fails, and the last release says why", func(t *testing.T) {
		apply(t, unhealthy, "--health-timeout", "30s")
		report := node.WaitUntil(func(r status.Report) bool {
			return r.Booted() && (r.Slot == "B" && !r.Trial || strings.Contains(r.Upgrade, "rolled back"))
		})
		require.Equal(t, releasedVersion, report.Version)
		assert.Regexp(t, "rolled back: it did not become healthy in time: .*/opt/shop", report.Upgrade)
		assert.Contains(t, last.on(t, g, node, "logs", "--failed"), "/opt/shop")
		checkStored(t)
	})

	g.network.Case("the checkout commits, reads what was stored, and stores a config of its own", func(t *testing.T) {
		apply(t, next)
		commitAndReboot(next.Version, "B")
		checkStored(t)
		domain = "checkout.example"
		g.change(t, node, func(s *spec) { s.Network.DNSSearchDomains = []string{domain} })
		awaitShell(node, domain, "cat /etc/resolv.conf")
	})

	g.network.Case("ctl rollback returns to the last release, which reads that config", func(t *testing.T) {
		last.on(t, g, node, "rollback")
		commitAndReboot(releasedVersion, "A")
		checkStored(t)
	})

	g.network.Case("the last release can upgrade again", func(t *testing.T) {
		apply(t, next)
		commitAndReboot(next.Version, "B")
		checkStored(t)
	})
}

// awaitCommitted waits until a node has booted a release from a slot, and is past its trial.
func awaitCommitted(node *nstest.Node, version, slot string) {
	node.WaitUntil(func(r status.Report) bool {
		return r.Version == version && r.Slot == slot && !r.Trial && r.Booted()
	})
}

// install has the released ctl create a cluster and install a release file. The group's first node is the control
// plane, and any others are workers. It powers them on.
func (r lastRelease) install(t *testing.T, g *group, file string) {
	t.Helper()
	create := []string{
		"create", "cluster", g.dir, "--gateway", g.network.Gateway().Addr().String(),
		"--config", writeTemp(t, "cluster.env", inNamespaces), "--control-plane", g.describe(g.nodes[0]),
	}
	for _, worker := range g.nodes[1:] {
		create = append(create, "--worker", g.describe(worker))
	}
	r.run(t, create...)
	for _, node := range g.nodes {
		r.run(t, "install", "--yes", "--disk", node.DiskPath(), "--image", file, "--config", filepath.Join(g.dir, node.Name))
		node.PowerOn()
	}
}

// on waits until a node answers the released ctl on the workstation, and then runs a command there.
func (r lastRelease) on(t *testing.T, g *group, node *nstest.Node, args ...string) string {
	t.Helper()
	run := func(args ...string) ([]byte, error) {
		words := slices.Concat(g.network.Enter(), []string{r.ctl, "--node", node.Name + "=" + node.Address.String()}, args)
		return command.Command{Name: words[0], Args: words[1:], Env: []string{"KUBECONFIG=" + g.kubeconfig}}.Run(t.Context())
	}
	node.Eventually(func() error {
		_, err := run("version")
		return err
	})
	out, err := run(args...)
	require.NoError(t, err)
	return string(out)
}
