//go:build linux

package baseline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/readiness"
	"monok8s.io/monok8s/internal/workload"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/upgrade"
)

// Checker checks a trial against its baseline, over and over.
type Checker struct {
	node     Node
	baseline Baseline
	say      func(format string, args ...any)

	trial               workload.Trial
	watcher, everywhere readiness.Watcher
	passed              map[string]bool
}

// Checker returns the checker of an order's trial.
func (n Node) Checker(order string, say func(format string, args ...any)) *Checker {
	c := &Checker{node: n, baseline: n.load(order), say: say, passed: map[string]bool{}}
	c.watcher.Logs = readiness.LocalLogs(n.Root)
	if n.Admin != nil {
		c.everywhere.Logs = readiness.RemoteLogs(n.Admin)
	}
	return c
}

// Check returns nil if all that the baseline has works now. It looks at causes before their effects. On a lone node it
// first applies the release's manifests.
func (c *Checker) Check(ctx context.Context) error {
	if c.node.Own != nil {
		if err := c.checkCluster(ctx); err != nil {
			return err
		}
	}
	for i, check := range c.baseline.HealthChecks {
		if check.HTTP == nil {
			continue
		}
		if err := checkHTTP(ctx, *check.HTTP); err != nil {
			return fmt.Errorf("healthChecks[%d]: %w", i, err)
		}
	}
	if c.baseline.RemoteControl {
		if err := c.once("remote control", func() error { return c.node.checkRemoteControl(ctx) }); err != nil {
			return fmt.Errorf("remote control doesn't answer, and it did before the upgrade: %w", err)
		}
	}
	for _, url := range c.baseline.Reached {
		if err := c.once(url, func() error { return reach(ctx, url) }); err != nil {
			return fmt.Errorf("%w: %s: %w", upgrade.ErrLostSource, url, err)
		}
	}
	return nil
}

// once is for a check that is costly, or that loads another's server. It runs until it has passed.
func (c *Checker) once(name string, check func() error) (err error) {
	if !c.passed[name] {
		err = check()
		c.passed[name] = err == nil
	}
	return err
}

func (c *Checker) checkCluster(ctx context.Context) error {
	if err := c.once("manifests", func() error { return c.tryManifests(ctx) }); err != nil {
		return err
	}
	pods, err := c.node.pods(ctx)
	if err != nil {
		return fmt.Errorf("listing the pods: %w", err)
	}
	c.watcher.Look(pods)
	if err := c.trial.Check(ctx, c.node.Admin, &c.watcher, c.least()); err != nil {
		return err
	}
	if c.baseline.Services {
		if err := c.once("services", func() error { return c.checkServices(ctx, pods) }); err != nil {
			return err
		}
	}
	return c.checkWithAPI(ctx)
}

// tryManifests only has them checked in a cluster of several, where other nodes lack their images.
func (c *Checker) tryManifests(ctx context.Context) (err error) {
	switch {
	case c.node.Admin == nil || c.baseline.WorkloadHealth == v1alpha1.WorkloadsIgnored || !c.node.Updater().MayFallBack():
		return nil
	case !c.node.isAlone():
		return c.node.manifests().Preflight(ctx)
	}
	c.trial, err = c.node.manifests().Try(ctx,
		workload.TryOptions{Before: c.baseline.Workloads, OldReleaseUndoes: c.baseline.Format != 0, Alone: true})
	if errors.Is(err, workload.ErrNoTrial) {
		c.say("%s", err)
		return nil
	}
	return err
}

// least returns how many pods of each workload must work.
func (c *Checker) least() map[string]int {
	least := map[string]int{}
	maps.Copy(least, c.baseline.Workloads.Ready)
	for _, name := range c.baseline.ReadyWorkloads {
		if !c.baseline.Workloads.WasBroken(name) {
			least[name] = readiness.All
		}
	}
	maps.DeleteFunc(least, func(name string, _ int) bool {
		return c.baseline.WorkloadHealth == v1alpha1.WorkloadsIgnored && readiness.IsUsers(name)
	})
	return least
}

// checkServices also starts the release's CoreDNS and kube-proxy if no pod here runs them. The add-ons follow only
// after every node has committed.
func (c *Checker) checkServices(ctx context.Context, pods []corev1.Pod) error {
	if room, err := c.node.hasRoom(ctx, pods); !room {
		return err
	}
	images := c.node.Release.Kubernetes.Images
	for _, addon := range []struct{ name, image, program, flag string }{
		{"kube-proxy", images.Proxy, "kube-proxy", "--version"}, {"CoreDNS", images.CoreDNS, "/coredns", "-version"},
	} {
		runs := slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return kube.IsReady(&pod) && pod.Spec.Containers[0].Image == addon.image
		})
		if runs || addon.image == images.Proxy && c.node.Spec.DisableKubeProxy {
			continue
		}
		err := c.once(addon.name, func() error {
			return c.node.shortPods().Run(ctx, addon.image, addon.program, addon.flag)
		})
		if err != nil {
			return fmt.Errorf("the release's %s doesn't run: %w", addon.name, err)
		}
	}
	if err := c.node.shortPods().ReachService(ctx); err != nil {
		return fmt.Errorf("DNS and Services worked before the upgrade, and now %w", err)
	}
	return nil
}

// checkWithAPI runs the health checks that read the API. A worker may not, so a control plane does it for that node.
func (c *Checker) checkWithAPI(ctx context.Context) error {
	checks, progress := c.baseline.HealthChecks, c.baseline.Progress
	if !NeedAPI(checks) {
		return nil
	} else if c.node.Admin != nil {
		return CheckWithAPI(ctx, c.node.Admin, &c.everywhere, progress.Namespace, checks)
	}
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	live, err := c.node.Own.Progresses(progress.Namespace).Get(ctx, progress.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil // The checks went with their OSUpgrade.
	case err != nil:
		return err
	case live.Status.ClusterChecks == nil:
		return errors.New("no control plane has run the healthChecks for this node")
	case live.Status.ClusterChecks.Failure != "":
		return errors.New(live.Status.ClusterChecks.Failure)
	}
	return nil
}
