//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/uptime"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/upgrade"
	"monok8s.io/monok8s/upgrade/agent"
	"monok8s.io/monok8s/upgrade/rollout"
)

// healthyFor is how long a release with Kubernetes must be well to pass its trial.
const healthyFor = time.Minute

func (n *node) readBootState(ctx context.Context) error {
	if n.updater.Guessed() {
		n.say("      The boot state was lost, so slot %s is a guess", n.boot.Slot)
	}
	reboot, err := n.updater.Recover(ctx)
	if err != nil {
		return err
	}
	if reboot {
		if err := n.reboot(); err != nil {
			return err
		}
		<-ctx.Done() // Nothing that comes after this step is for this slot to do.
		return ctx.Err()
	}
	attempt, err := n.updater.Attempt()
	if attempt.Phase == upgrade.RolledBack || attempt.Phase == upgrade.Staged && attempt.RetryReason != "" {
		n.say("      %s", attempt)
	}
	return err
}

// escapeDamage leaves a committed slot whose damage keeps this boot from getting anywhere.
// It looks until ctx ends.
func (n *node) escapeDamage(ctx context.Context) {
	for retry.Sleep(ctx, 5*time.Second) == nil {
		if !n.sequence.failing() || !disk.Damaged(n.boot.Slot) || n.updater.Trial() {
			continue
		}
		if err := n.updater.RescueRunning(ctx); errors.Is(err, upgrade.ErrBusy) {
			continue
		} else if err != nil {
			n.say("Slot %s is damaged, and %s", n.boot.Slot, err)
		} else if err := n.reboot(); err != nil {
			slog.Error("leaving the damaged slot", "cause", err)
		}
		return
	}
}

// secondTrial is for a boot that is Ready: until then, whatever spoiled the first may last.
func (n *node) secondTrial(ctx context.Context) {
	if upgrade.Off(n.boot) != nil {
		return
	}
	reboot, err := n.updater.ArmSecondTrial(ctx)
	if reboot {
		err = n.reboot()
	}
	if err != nil {
		slog.Error("starting the second trial", "cause", err)
	}
}

func trustedKeys(spec v1alpha1.MonoKSConfigSpec) (keys []image.PublicKey, err error) {
	for _, text := range spec.TrustedReleaseKeys {
		key, err := image.ParsePublicKey(text)
		if err != nil {
			return nil, fmt.Errorf("spec.trustedReleaseKeys: %w", err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func (n *node) reboot() error {
	n.say("Rebooting to change slots")
	return boot.Reboot()
}

func (n *node) startUpgrades(ctx context.Context) (err error) {
	// Before the agent can report a rollback as final.
	if err := n.updater.GrantRetry(ctx, uptime.Now()+healthyFor); err != nil {
		return err
	}
	if err := n.cluster.Load().Root.Journal().AfterRestore(func() error { return n.pauseUpgrades(ctx) }); err != nil {
		return fmt.Errorf("pausing upgrades after the restore: %w", err)
	}
	updater := n.updater
	if updater.Trusted, err = trustedKeys(n.spec()); err != nil {
		return err
	}
	if !n.isWorker() {
		controller, err := n.cluster.Load().API().As(v1alpha1.ControllerUser)
		if err != nil {
			return err
		}
		options := rollout.Options{Namespace: n.namespace(), Name: n.name(), LeaseDuration: n.patience(rollout.LeaseDuration)}
		n.tasks.keep(ctx, "controller", func(ctx context.Context) error { return rollout.Run(ctx, controller, options) })
	}
	upgradeAgent := &agent.Agent{
		Updater: updater, Client: n.own, Node: n.name(), TakesOrders: *n.spec().EnableControlAgent,
		MayGoDown: n.mayGoDown, GatewayAnswers: n.gatewayAnswers, Reboot: n.reboot,
	}
	n.tasks.keep(ctx, "upgrade agent", upgradeAgent.Run)
	return nil
}

// verifyAndCommit returns the step that ends a trial, one way or the other.
func (n *node) verifyAndCommit(steps []*step) func(context.Context) error {
	proof := upgrade.Proof{Every: 100 * time.Millisecond, Uptime: uptime.Now}
	if n.release.Kubernetes != nil {
		proof.For, proof.Every = healthyFor, 5*time.Second
	}
	proof.Healthy = func(ctx context.Context, gatewayAnswered bool) error {
		if err := n.sequence.unfinished(steps); err != nil {
			return n.blameService(err)
		}
		if disk.Damaged(n.boot.Slot) {
			return errors.New("dm-verity has refused to read a block of the slot")
		}
		if gatewayAnswered && !n.gatewayAnswers(ctx) {
			return errors.New("the gateway doesn't answer, and it did before the upgrade")
		}
		if n.release.Kubernetes == nil {
			return nil
		}
		return n.clusterHealthy(ctx)
	}
	return func(ctx context.Context) error {
		err := n.updater.Verify(ctx, proof)
		if errors.Is(err, upgrade.ErrTrialFailed) {
			return errors.Join(err, n.reboot())
		}
		return err
	}
}

// blameService names a runtime or kubelet that keeps stopping, as a step only knows what it waits for.
func (n *node) blameService(fault error) error {
	for _, s := range n.supervisor.States() {
		if (s.Name == kubeadm.KubeletName || s.Name == n.runtime.Name) && s.Restarts > 1 {
			return fmt.Errorf("%s keeps stopping (%s), and %w", s.Name, s.LastExit, fault)
		}
	}
	return fault
}

func (n *node) clusterHealthy(ctx context.Context) error {
	// A Node stays Ready for a while after its kubelet has died.
	for _, service := range n.supervisor.States() {
		if service.Name == kubeadm.KubeletName && !service.Running {
			return fmt.Errorf("the kubelet is not running: %s", service.LastExit)
		}
	}
	return n.kubernetesHealthy(ctx)
}

func (n *node) upgradeUnderWay() bool {
	attempt, _ := n.updater.Attempt() // An unreadable one is not under way.
	return attempt.Phase == upgrade.Upgrading || attempt.Phase == upgrade.OnTrial
}
