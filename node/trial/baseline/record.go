//go:build linux

package baseline

import (
	"context"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/outbound"
	"monok8s.io/monok8s/internal/readiness"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/node/host"
)

// Record notes what works now, for the trial of an order. Without requirements, it keeps those of its last call.
// What can't be looked at counts as not working, so that a node with a broken cluster can still be upgraded.
func (n Node) Record(ctx context.Context, order string, requirements *Requirements) error {
	b := n.load(order)
	// After a first trial the cluster may still have the failed release's pods, which would excuse themselves.
	attempt, _ := n.Updater().Attempt() // The upgrade itself reports a journal that can't be read.
	secondTrial := b.Order == order && attempt.RetryReason != ""
	b.Format, b.Order = format, order
	if requirements != nil {
		b.Requirements = *requirements
		b.Source = image.Redact(b.Source)
	}
	if n.Own != nil && !secondTrial {
		// A manual upgrade is recorded before its drain too.
		b.ReadyWorkloads = sets.List(sets.New(b.ReadyWorkloads...).Insert(b.Workloads.Whole()...))
		pods, err := n.awaitPods(ctx)
		b.Workloads, b.Services = readiness.Take(pods, time.Now()), false
		if err != nil {
			slog.Warn("the pods can't be listed, so the trial won't require any", "cause", err)
		} else if room, _ := n.hasRoom(ctx, pods); room { // Without the API there is none.
			b.Services = n.shortPods().ReachService(ctx) == nil
		}
	}
	b.RemoteControl = n.Spec.RemoteControlAddress != "" && n.checkRemoteControl(ctx) == nil
	b.Reached = slices.DeleteFunc(n.sources(ctx, b.Source), func(url string) bool { return reach(ctx, url) != nil })
	if err := ctx.Err(); err != nil {
		return err
	}
	return n.save(b)
}

// awaitPods first waits for the undo of a failed release's manifests, whose pods would excuse the next release.
func (n Node) awaitPods(ctx context.Context) ([]corev1.Pod, error) {
	limit := n.Cluster(n.Spec).Timeout(readiness.StartTime)
	for start := time.Now(); time.Since(start) < limit && n.manifestsChange(ctx); {
		if err := retry.Sleep(ctx, time.Second); err != nil {
			return nil, err
		}
	}
	return readiness.Await(ctx, limit, n.pods, func() bool { return n.Uptime() < limit })
}

func (n Node) manifestsChange(ctx context.Context) bool {
	if !n.isAlone() {
		return false
	}
	state, err := n.manifests().State(ctx)
	return err == nil && !state.Current
}

// sources returns the servers from which this release came, and from which the next would come.
func (n Node) sources(ctx context.Context, release string) (urls []string) {
	all := []string{release}
	if n.Admin != nil {
		ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
		defer cancel()
		if upgrades, err := n.Admin.Upgrades("").List(ctx, metav1.ListOptions{}); err == nil {
			for _, u := range upgrades.Items {
				if u.Spec.Follow != nil && u.Spec.Catalog != nil {
					all = append(all, u.Spec.Catalog.URL)
				}
			}
		}
	}
	for _, url := range all {
		origin := outbound.Origin(url)
		if origin != "" && !slices.ContainsFunc(urls, func(other string) bool { return outbound.Origin(other) == origin }) {
			urls = append(urls, image.Redact(url))
		}
	}
	return urls
}

// ReachesSources reports whether the servers that answered before an order's trial answer now.
func (n Node) ReachesSources(ctx context.Context, order string) bool {
	return !slices.ContainsFunc(n.load(order).Reached, func(url string) bool { return reach(ctx, url) != nil })
}
