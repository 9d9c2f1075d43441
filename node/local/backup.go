//go:build linux

package local

import (
	"context"
	"fmt"
	"os"

	"monok8s.io/monok8s/kubeadm/backup"
	"monok8s.io/monok8s/upgrade"
)

// Snapshot writes a backup to a file.
func (n Node) Snapshot(ctx context.Context, file string) (backup.Backup, error) {
	m, err := n.controlPlane(ctx)
	if err != nil {
		return backup.Backup{}, err
	}
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
		return backup.Backup{}, fmt.Errorf("%s is a folder or a device; name a file", file)
	}
	return m.cluster.Backups().Write(ctx, file, m.config)
}

// Restore checks a backup, leaves it for the next boot, and asks init to reboot.
func (n Node) Restore(ctx context.Context, file string) (backup.Backup, error) {
	m, err := n.controlPlane(ctx)
	if err != nil {
		return backup.Backup{}, err
	}
	if err := m.cluster.Restore().CheckAlone(ctx); err != nil {
		return backup.Backup{}, err
	}
	attempt, _ := m.Updater().Attempt() // One that can't be read is not under way.
	if attempt.Phase == upgrade.OnTrial || m.Updater().HandingOver() {
		return backup.Backup{}, fmt.Errorf("an upgrade is under way; wait for its end: %s", attempt)
	}
	source, err := os.Open(file)
	if err != nil {
		return backup.Backup{}, err
	}
	defer source.Close()
	scheduled, err := m.cluster.Restore().Schedule(source)
	if err != nil {
		return scheduled, fmt.Errorf("%s can't be restored, and nothing was changed: %w", file, err)
	}
	if err := n.Reboot(); err != nil {
		return scheduled, fmt.Errorf("the next boot restores it, but %w", err)
	}
	return scheduled, nil
}
