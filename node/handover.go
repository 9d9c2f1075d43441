//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"time"

	"k8s.io/klog/v2"

	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/formats"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/backup"
	"monok8s.io/monok8s/upgrade"
)

// followUpgrades moves the control plane for whichever upgrade asks for it in the journal.
func (n *node) followUpgrades(ctx context.Context) error {
	if upgrade.Off(n.boot) != nil {
		return nil
	}
	cp := upgrade.ControlPlane{
		Prepare: n.prepareHandOver, HandOver: n.handOver, Repair: n.repairRunning, Undo: n.undoUpgrade,
		MayGoDown: func(ctx context.Context) error { return n.troubles.note("the reboot waits", n.mayGoDown(ctx)) },
	}
	n.keep(ctx, "upgrading the control plane", func() error {
		for retry.Sleep(ctx, lookEvery) == nil {
			n.controlPlane.Lock()
			reboot, err := n.updater.MoveControlPlane(ctx, cp)
			n.controlPlane.Unlock()
			if err != nil {
				return err
			} else if reboot {
				return n.reboot()
			}
		}
		return nil
	})
	return nil
}

func (n *node) prepareHandOver(ctx context.Context, to version.Version) (follows bool, err error) {
	if err := await(ctx, n.apiServerReady); err != nil {
		return false, err
	}
	cluster := n.cluster.Load()
	if err := cluster.Backups().Take(ctx, backup.BeforeUpgrade, n.config.Load().Config); err != nil {
		return false, fmt.Errorf("backing up etcd: %w", err)
	}
	follows, err = cluster.Upgrade().Follows(ctx, n.admin, to)
	return follows, errors.Join(err, cluster.Upgrade().Begin())
}

// handOver is the running release's side. The command line is a stored format.
func (n *node) handOver(ctx context.Context) error {
	n.say("Handing the control plane over to the release in slot %s", n.boot.Slot.Other())
	slot, err := n.boot.Disk.MountSlot(n.boot.Slot.Other())
	if err != nil {
		return err
	}
	defer slot.Close()
	_, err = command.Command{
		Name: filepath.Join(slot.Name(), paths.Ctl), Args: []string{"upgrade", "hand-over", fmt.Sprint(formats.HandOver), slot.Name()},
		Output: n.kubeadmLog, Log: n.kubeadmLog,
	}.Run(ctx)
	if err != nil {
		attempt, _ := n.updater.Attempt() // It only names the step.
		n.say("FAIL  %s: %s", upgradeStep(attempt), err)
	}
	return err
}

// TakeOver is the staged release's side of a hand-over: it runs under the old
// release, with its own files at root. All that it does is told to log.
func TakeOver(ctx context.Context, root string, log io.Writer) error {
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	klog.SetSlogLogger(slog.Default())
	n, err := formedNode(ctx)
	if err != nil {
		return err
	}
	next, err := n.boot.Disk.Manifest(n.boot.Slot.Other())
	if err != nil {
		return err
	} else if next.Kubernetes == nil {
		return errors.New("the inactive slot has no Kubernetes")
	}
	cluster := *n.cluster.Load()
	cluster.Release, cluster.Programs, cluster.Slot, cluster.Log = *next.Kubernetes, root, string(n.boot.Slot.Other()), log
	if n.containers, err = cri.NewClient(cluster.Spec.ContainerRuntimeEndpoint, cluster.Spec.NodeName); err != nil {
		return err
	}
	if n.admin, err = cluster.API().Admin(); err != nil {
		return err
	}
	n.own = n.admin
	if err := seed.Layout(paths.Images).ImportControlPlane(ctx, root); err != nil {
		return err
	}
	for _, ref := range cluster.Release.Images.All() {
		if err := n.pullFrom(ctx, seed.Layout(filepath.Join(root, paths.SlotImages)), ref); err != nil {
			return err
		}
	}
	healthy := func() error { return await(ctx, n.kubernetesHealthy) }
	if err := cmp.Or(healthy(), await(ctx, n.mayGoDown)); err != nil {
		return err
	}
	return cluster.Upgrade().Run(ctx, n.admin, healthy)
}

// await logs each new fault, since a hand-over that is killed has no other last word.
func await(ctx context.Context, check func(context.Context) error) error {
	var said string
	return retry.Backoff{First: 250 * time.Millisecond, Max: 2 * time.Second}.Do(ctx, func() error {
		err := check(ctx)
		if err != nil && err.Error() != said {
			said = err.Error()
			slog.Info("waiting", "because", said)
		}
		return err
	})
}

// finishUpgrade is for the committed release, like applyManifests.
func (n *node) finishUpgrade(context.Context) error {
	if committed, err := n.updater.IsCommitted(); err != nil || !committed {
		return err
	}
	n.controlPlane.Lock()
	defer n.controlPlane.Unlock()
	return n.cluster.Load().Upgrade().Finish()
}

// repairRunning is repairFiles under a running kubelet.
func (n *node) repairRunning(ctx context.Context) error {
	// A hand-over replaces the images whose tags both releases have, such as pause.
	if err := errors.Join(seed.Layout(paths.Images).ImportControlPlane(ctx, "/"), n.pullRequiredImages(ctx)); err != nil {
		slog.Warn("putting back the running release's images", "cause", err)
	}
	// etcd must not start on the data of a move that is neither done nor taken back.
	if err := n.cluster.Load().Repair().Run(ctx); err != nil {
		return err
	}
	return n.startKubelet(ctx)
}

func (n *node) undoUpgrade(ctx context.Context) error {
	n.say("      Putting back the control plane from before the upgrade")
	return errors.Join(n.cluster.Load().Upgrade().Undo(ctx), n.startKubelet(ctx))
}
