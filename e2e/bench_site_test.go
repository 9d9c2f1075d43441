//go:build e2e && bench

package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/sandbox"
	"monok8s.io/monok8s/internal/testkit/released"
)

func (b *bench) uplink(t *testing.T) {
	published := publishNext(t)
	megabytes := func(name string, workers int) figure {
		return once(name, "MB", float64(uplinkBytes(t, published, workers))/1e6)
	}
	b.beside(megabytes("Fetched over the uplink when four nodes upgrade", 3), megabytes("One node alone", 0), 1.2)
}

// appStart compares a lone node with one of the last release. Only one of them is on at a time.
func (b *bench) appStart(t *testing.T) {
	release, last := firstRelease(t), buildLastRelease(t)
	old, current := newGroup(t, 1), upGroup(t, release, sandbox.Size{ControlPlanes: 1})
	last.install(t, old, last.buildWithKubernetes(t, release.Version, buildSite(t, "amd64").flags(t, "first")...))
	old.awaitReady(old.nodes...)
	groups := []*group{current, old}
	for _, g := range groups {
		g.k.awaitPage("first", "web")
		g.k.run(t, "", "create", "service", "nodeport", "outside", "--tcp=80:8080", "--node-port=30080")
		g.k.run(t, "", "set", "selector", "service/outside", "app=web")
		g.awaitOutside(t)
		g.nodes[0].PowerOff()
	}
	for _, stop := range []struct {
		name string
		do   func(*nstest.Node)
	}{
		{"Power-on to an app that answers", (*nstest.Node).PowerOff},
		{"The same after a power cut", (*nstest.Node).PowerCut},
	} {
		times := []figure{{name: stop.name, unit: "s"}, {name: released.Commit[:7], unit: "s"}}
		for run := range 1 + slowRuns() {
			for i, g := range groups {
				start := time.Now()
				g.nodes[0].PowerOn()
				g.awaitOutside(t)
				took := time.Since(start).Seconds()
				if run > 0 { // The first boot follows the other kind of stop.
					times[i].add(took)
				}
				g.nodes[0].WaitForReady()
				// The Service gets the pod's address once a controller manager leads, which may take a Lease's 15 s.
				time.Sleep(25 * time.Second)
				// A pod that gets its old address answers before the controller manager has updated its Service.
				t.Logf("%s: %.1f s, at %s", times[i].name, took, g.k.get(t, "pods --selector=app=web", ".items[*].status.podIP"))
				stop.do(g.nodes[0])
			}
		}
		b.beside(times[0], times[1], 0.7)
	}
}

// awaitOutside asks the site at its node port, ten times a second.
func (g *group) awaitOutside(t *testing.T) {
	const limit = 5 * time.Minute
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	address := fmt.Sprintf("%s:30080", g.nodes[0].Address)
	require.NoError(t, retry.Every(100*time.Millisecond).Do(ctx, func() error {
		// A packet that is lost would be sent again only after a second.
		dialing, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		defer cancel()
		conn, err := g.network.Dial(dialing, "tcp", address)
		if err == nil {
			conn.Close()
			_, err = g.get("http://" + address + "/edition")
		}
		return err
	}))
}
