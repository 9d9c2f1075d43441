//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm/backup"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/upgrade"
)

// Snapshot writes a backup to a file.
func Snapshot(ctx context.Context, file string) (backup.Backup, error) {
	n, err := formedNode(ctx)
	if err != nil {
		return backup.Backup{}, err
	}
	if n.isWorker() {
		return backup.Backup{}, errWorker
	}
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
		return backup.Backup{}, fmt.Errorf("%s is a folder or a device; name a file", file)
	}
	return n.cluster.Load().Backups().Write(ctx, file, n.config.Load().Config)
}

// Restore checks a backup, leaves it for the next boot, and asks init for that.
func Restore(ctx context.Context, file string) (backup.Backup, error) {
	n, err := formedNode(ctx)
	if err != nil {
		return backup.Backup{}, err
	}
	if n.isWorker() {
		return backup.Backup{}, errWorker
	}
	if err := n.cluster.Load().Restore().CheckAlone(ctx); err != nil {
		return backup.Backup{}, err
	}
	attempt, _ := n.updater.Attempt() // An unreadable one is not under way.
	if attempt.Phase == upgrade.OnTrial || n.updater.HandingOver() {
		return backup.Backup{}, fmt.Errorf("an upgrade is under way; wait for its end: %s", attempt)
	}
	source, err := os.Open(file)
	if err != nil {
		return backup.Backup{}, err
	}
	defer source.Close()
	b, err := n.cluster.Load().Restore().Schedule(source)
	if err != nil {
		return b, fmt.Errorf("%s can't be restored, and nothing was changed: %w", file, err)
	}
	if err := boot.Reboot(); err != nil {
		return b, fmt.Errorf("the next boot restores it, but %w", err)
	}
	return b, nil
}

func (n *node) restoreDue() bool {
	return noPodsYet() && (backup.RestorePending("/") || n.boot.Disk.BackupSize() > 0)
}

func (n *node) restoreBackup(ctx context.Context) error {
	cluster := n.newCluster(n.spec())
	if state.Root("/").ControlPlaneVersion().IsZero() {
		if exists, err := clusterExists(ctx, n.spec()); err != nil {
			return err
		} else if exists {
			return fmt.Errorf("the cluster at %s is running, and a restore would make a second; install this node without --restore, or switch the others off", n.spec().APIServerEndpoint)
		}
	}
	err := n.boot.Disk.TakeBackup(func(r io.Reader) error {
		_, err := cluster.Restore().Schedule(r)
		return err
	})
	if err != nil {
		return fmt.Errorf("the backup that was installed: %w", err)
	}
	if err := n.updater.Abandon(ctx, "etcd was restored by hand"); err != nil {
		return err
	}
	return cluster.Restore().Run(ctx)
}

// pauseUpgrades is for a restored cluster, whose objects may order the very
// upgrade that the restore was to get away from.
func (n *node) pauseUpgrades(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*callTimeout)
	defer cancel()
	upgrades, err := n.admin.Upgrades("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, u := range upgrades.Items {
		if _, err := n.admin.Upgrades(u.Namespace).Patch(ctx, u.Name, types.MergePatchType, []byte(`{"spec": {"paused": true}}`), metav1.PatchOptions{}); err != nil {
			return err
		}
		n.say("      The upgrade %s/%s is paused, because of the restore", u.Namespace, u.Name)
	}
	// A pause lets a node finish its turn.
	progresses, err := n.admin.Progresses("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, p := range progresses.Items {
		if !p.Status.Phase.Final() {
			err = errors.Join(err, n.admin.Progresses(p.Namespace).Delete(ctx, p.Name, metav1.DeleteOptions{}))
		}
	}
	return err
}

// startBackups takes the first at once, so that a Ready node has one.
func (n *node) startBackups(ctx context.Context) error {
	look := func() {
		n.controlPlane.Lock()
		defer n.controlPlane.Unlock()
		if cluster := n.cluster.Load(); cluster.Backups().DailyDue(time.Now()) {
			if err := cluster.Backups().Take(ctx, backup.Daily, n.config.Load().Config); err != nil && ctx.Err() == nil {
				slog.Error("the daily backup failed, and is tried again in an hour", "cause", err)
			}
		}
	}
	look()
	n.background.Go(func() {
		for retry.Sleep(ctx, time.Hour) == nil {
			look()
		}
	})
	return nil
}
