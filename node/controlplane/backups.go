//go:build linux

package controlplane

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"monok8s.io/monok8s/backup/order"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/backup"
	"monok8s.io/monok8s/node/backups"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
)

// Backups takes the daily backup, and restores one that was asked for.
type Backups struct {
	Host    *host.Host
	Cluster func() kubeadm.Cluster
	Finder  Finder
	Lock    Lock
}

// Start is the step that starts the daily backups. It takes the first itself, so that a Ready node has one.
// A backup that fails doesn't hold up the boot.
func (b *Backups) Start(ctx context.Context) error {
	b.Host.Tasks.StartLoop(tasks.Loop{
		Name: "the daily backup", Run: b.takeIfDue, Failed: b.takeIfDue(ctx),
		Every: time.Hour, Retry: retry.Backoff{First: time.Minute, Max: time.Hour},
	})
	return ctx.Err()
}

func (b *Backups) takeIfDue(ctx context.Context) error {
	return b.Lock.Do(ctx, func() error {
		store := b.Cluster().Backups()
		if !store.DailyDue(time.Now()) {
			return nil
		}
		return store.Take(ctx, backup.Daily, b.Host.Config())
	})
}

// RestoreDue reports whether `ctl etcd restore` or `ctl install --restore` has left a backup for this boot.
func (b *Backups) RestoreDue() bool {
	return !b.Host.PodsMayRun() && (backup.RestorePending(b.Host.State()) || b.Host.Boot.Disk.BackupSize() > 0)
}

// Restore is the step that restores that backup. It leaves the order for any volumes on the data partition.
func (b *Backups) Restore(ctx context.Context) error {
	cluster := b.Cluster()
	checkNoCluster := sync.OnceValue(func() error { return b.checkNoCluster(ctx, cluster) })
	err := b.Host.Boot.Disk.TakeBackup(func(installed io.Reader) error {
		rest := bufio.NewReader(installed)
		volumes, err := order.Cut(rest)
		if volumes != nil {
			err = backups.SaveOrder(b.Host.Info, volumes)
		}
		if _, end := rest.Peek(1); err != nil || errors.Is(end, io.EOF) {
			return err
		}
		if err := checkNoCluster(); err != nil {
			return err
		}
		_, err = cluster.Restore().Schedule(rest)
		return err
	})
	if err != nil {
		return fmt.Errorf("the backup that was installed: %w", err)
	}
	if !backup.RestorePending(cluster.Root) {
		return nil
	}
	if err := checkNoCluster(); err != nil {
		return err
	}
	if err := b.Host.Updater().Abandon(ctx, "etcd was restored by hand"); err != nil {
		return err
	}
	return cluster.Restore().Run(ctx)
}

func (b *Backups) checkNoCluster(ctx context.Context, cluster kubeadm.Cluster) error {
	if !cluster.Root.ControlPlaneVersion().IsZero() {
		return nil
	}
	exists, err := b.Finder.ClusterExists(ctx, cluster.Spec)
	if exists {
		return fmt.Errorf("the cluster at %s is running, and a restore would make a second; install this node "+
			"without --restore or with --volumes-only, or switch the others off", cluster.Spec.APIServerEndpoint)
	}
	return err
}
