//go:build e2e && soak

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/rootfs/payload"
	"monok8s.io/monok8s/status"
)

const catalogToken = "planted-catalog-token"

// publisher is an owner's server: a folder behind a token, and a place for reports.
type publisher struct {
	dir, key, url string
	token         string

	mu       sync.Mutex
	outcomes []string
	refused  bool
}

func newPublisher(t *testing.T) *publisher {
	p := &publisher{dir: t.TempDir(), key: filepath.Join(t.TempDir(), "site"), url: "http://192.0.2.1:8080"}
	_, err := command.Run(t.Context(), qemutest.Ctl(t), "image", "keygen", p.key)
	require.NoError(t, err)
	return p
}

func (p *publisher) serve(t *testing.T, network *nstest.Network) {
	var listener net.Listener
	require.NoError(t, network.AtGateway(func() (err error) {
		listener, err = net.Listen("tcp4", ":8080")
		return err
	}))
	t.Cleanup(func() { listener.Close() })
	go http.Serve(listener, p) //nolint:errcheck // It ends with the listener.
}

// ServeHTTP refuses each report once.
func (p *publisher) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var outcome v1alpha1.Outcome
	switch {
	case p.token != "" && r.Header.Get("Authorization") != "Bearer "+p.token:
		w.WriteHeader(http.StatusUnauthorized)
	case r.Method != http.MethodPost:
		http.FileServer(http.Dir(p.dir)).ServeHTTP(w, r)
	case json.NewDecoder(r.Body).Decode(&outcome) == nil:
		p.mu.Lock()
		defer p.mu.Unlock()
		p.refused = !p.refused
		if p.refused {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		p.outcomes = append(p.outcomes, fmt.Sprintf("%s %s: %s", outcome.Version, outcome.Phase, outcome.Message))
	}
}

func (p *publisher) catalog() string { return filepath.Join(p.dir, "catalog.yaml") }

func (p *publisher) ctl(t *testing.T, verb string, args ...string) {
	t.Helper()
	_, err := command.Run(t.Context(), qemutest.Ctl(t),
		append([]string{"catalog", verb, p.catalog(), "--key", p.key + ".key"}, args...)...)
	require.NoError(t, err)
}

func (p *publisher) publish(t *testing.T, release qemutest.Release, channel string) {
	t.Helper()
	require.NoError(t, os.Symlink(release.File(t), filepath.Join(p.dir, release.Version)))
	p.ctl(t, "add", release.File(t), "--url", release.Version)
	p.ctl(t, "promote", release.Version, "--channel", channel)
}

// awaitOutcome returns the report with that number, counted from 1.
func (p *publisher) awaitOutcome(node *nstest.Node, number int) (outcome string) {
	await(node, "a report", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(p.outcomes) >= number {
			outcome = p.outcomes[number-1]
		}
		return outcome != ""
	})
	return outcome
}

func TestSoakAppBoxFollowsAChannelWithNoCommand(t *testing.T) {
	p := newPublisher(t)
	signed := []string{"--key", p.key + ".key"}
	first, good := shop{}.build(t), shop{revision: 1, edition: "next", change: nextObjects, flags: signed}.build(t)
	broken, fix := shop{revision: 2, edition: "crashing", flags: signed}.build(t), shop{revision: 3,
		flags: signed}.build(t)
	t.Parallel()
	c := &lone{network: nstest.NewNetwork(t)}
	p.token = catalogToken
	p.serve(t, c.network)
	c.Node = c.network.Blank(t, 1)
	base, baseErr := os.ReadFile(c.Config())
	public, err := os.ReadFile(p.key + ".pub")
	require.NoError(t, cmp.Or(baseErr, err))
	c.Install(first, "--config", writeTemp(t, "cluster.env", fmt.Sprintf(`%sMKS_TRUSTED_RELEASE_KEYS=%s
MKS_CATALOG_URL=%s/catalog.yaml
MKS_REPORT_URL=%[3]s/outcomes
MKS_CATALOG_LOGIN=%s
MKS_CHANNEL=beta
MKS_FOLLOW=5s
MKS_HEALTH_TIMEOUT=3m
`, base, strings.Fields(string(public))[len(strings.Fields(string(public)))-1], p.url, catalogToken)))

	c.Case("it takes a good release from its first boot", func(t *testing.T) {
		p.publish(t, good, "beta")
		c.PowerOn()
		assert.Contains(t, p.awaitOutcome(c.Node, 1), good.Version+" Completed")
	})
	old, err := os.ReadFile(p.catalog())
	require.NoError(t, err)

	c.Case("it goes back from a broken one", func(t *testing.T) {
		p.publish(t, broken, "beta")
		assert.Regexp(t, broken.Version+" Failed: .*the till is on fire", p.awaitOutcome(c.Node, 2))
	})

	c.Case("it takes the fix", func(t *testing.T) {
		p.publish(t, fix, "beta")
		assert.Contains(t, p.awaitOutcome(c.Node, 3), fix.Version+" Completed")
		c.connect(t)
		c.awaitSite("first")
		assert.Equal(t, 3, strings.Count(c.Console(), "(on trial)"))
	})

	c.Case("it refuses an older catalog and an unsigned one, and reports a stale one", func(t *testing.T) {
		require.NoError(t, os.WriteFile(p.catalog(), old, 0o644))
		awaitFault(c.Node, status.AreaUpgrade, "which this cluster has seen")
		require.NoError(t, os.WriteFile(p.catalog(), []byte("images: []"), 0o644))
		awaitFault(c.Node, status.AreaUpgrade, "the catalog is not signed")
		p.ctl(t, "sign", "--valid-for", "1s")
		awaitFault(c.Node, status.AreaUpgrade, "has been stale since")
	})

	c.Case("the token is in no status and no log", func(t *testing.T) {
		c.connect(t)
		objects := c.k.run(t, "", "get", "osu,osup,monoksconfigs,events,configmaps", "-A", "-o", "yaml")
		assert.NotContains(t, objects+c.Console()+c.Shell("cat /var/log/monok8s/*.log /var/log/monok8s/*/*.log"),
			catalogToken)
	})
}

func TestSoakReleasedNodeReadsACatalogWithChannelsAndSurvivesABrokenApp(t *testing.T) {
	last, lastVersion, p := buildLastRelease(t), kubeRelease(t, payload.DefaultMinor, "").Version, newPublisher(t)
	lastFile := last.buildWithSite(t, lastVersion)
	broken, good := shop{revision: 1, change: neverReady}.build(t), shop{revision: 2, edition: "next",
		change: nextObjects}.build(t)
	t.Parallel()
	g := newGroup(t, 1)
	p.serve(t, g.network)
	last.install(t, g, lastFile)
	g.awaitReady(g.nodes...)
	g.nodes[0].Shell("mkdir -p /var/www; echo stock >/var/www/data; sync")
	upgradeTo := func(t *testing.T, name string, release qemutest.Release) string {
		p.publish(t, release, "stable")
		p.ctl(t, "promote", release.Version, "--channel", "beta", "--percent", "10")
		g.k.run(t, fmt.Sprintf(`{apiVersion: monok8s.io/v1alpha1, kind: OSUpgrade, metadata: {name: %s},
			spec: {desiredVersion: stable, catalog: {url: "%s/catalog.yaml"}, healthTimeout: 3m}}`, name, p.url), "apply", "-f", "-")
		return g.follow(t, name, ends...)
	}

	g.network.Case("the last release undoes the trial's manifests", func(t *testing.T) {
		require.Equal(t, "Failed", upgradeTo(t, "broken", broken))
		assert.Contains(t, g.k.get(t, "osu/broken", ".status.message"), "Deployment default/web is not ready")
		awaitCommitted(g.nodes[0], lastVersion, "A")
		g.awaitShop("first", "first")
	})

	g.network.Case("it upgrades to the fix", func(t *testing.T) {
		require.Equal(t, "Completed", upgradeTo(t, "good", good))
		g.awaitShop("next", "next")
	})
}
