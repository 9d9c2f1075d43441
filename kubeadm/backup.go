package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/text"
)

// Occasion is why a node took a backup by itself.
type Occasion string

// The occasions.
const (
	Daily         Occasion = "daily"
	BeforeUpgrade Occasion = "upgrade"
)

// keptBackups is for each occasion.
const keptBackups = 2

const backupMargin = 128 << 20

// WriteBackup saves etcd, the certificates and config in one file.
func (c Cluster) WriteBackup(ctx context.Context, name string, config *v1alpha1.MonoKSConfig) (Backup, error) {
	ctx, cancel := context.WithTimeout(ctx, phaseTimeout)
	defer cancel()
	b := Backup{Format: BackupFormat, Created: time.Now().UTC().Truncate(time.Second), Kubernetes: ControlPlaneVersion(c.Root), Config: config}
	identity, err := ReadIdentity(c.Root)
	if err != nil || identity == nil {
		return b, errors.Join(errors.New("this node has no cluster to back up"), err)
	}
	b.Identity = *identity
	running, err := c.Etcd().Healthy(ctx)
	if err == nil {
		b.Etcd, err = versionIn(running)
	}
	if err == nil {
		b.pki, err = c.collect(pkiFiles...)
	}
	if err != nil {
		return b, err
	}
	// A disk that fills up stops etcd.
	if free, need := durable.Room(c.path(paths.State)), 2*c.Etcd().Size()+backupMargin; free < need {
		return b, fmt.Errorf("the data partition has %s free, and a backup needs %s", text.Bytes(free), text.Bytes(need))
	}
	// A tar gives each size first. Without a name, the file goes however this ends.
	snapshot, err := os.CreateTemp(c.path(paths.State), ".snapshot.*.tmp")
	if err != nil {
		return b, err
	}
	defer snapshot.Close()
	if err := errors.Join(os.Remove(snapshot.Name()), c.Etcd().Snapshot(ctx, snapshot)); err != nil {
		return b, err
	}
	size, err := snapshot.Seek(0, io.SeekCurrent)
	if err != nil {
		return b, err
	}
	return b, durable.Write(name, 0o600, func(f *os.File) error { return b.write(f, io.NewSectionReader(snapshot, 0, size)) })
}

// backups returns an occasion's files, oldest first. They are numbered, as a node's clock may be anywhere.
func (c Cluster) backups(occasion Occasion) []string {
	return c.glob(paths.Backups + "/[0-9]*-" + string(occasion) + ".tar.zst")
}

// KeepBackup takes a backup, and only then removes the oldest of its occasion.
func (c Cluster) KeepBackup(ctx context.Context, occasion Occasion, config *v1alpha1.MonoKSConfig) error {
	if _, err := c.WriteBackup(ctx, c.nextBackup(occasion), config); err != nil {
		return err
	}
	return c.pruneBackups(occasion)
}

func (c Cluster) nextBackup(occasion Occasion) string {
	last := 0
	for _, name := range c.backups("*") {
		digits, _, _ := strings.Cut(filepath.Base(name), "-")
		number, _ := strconv.Atoi(digits) // Someone else's file counts as none.
		last = max(last, number)
	}
	return c.path(fmt.Sprintf("%s/%06d-%s.tar.zst", paths.Backups, last+1, occasion))
}

func (c Cluster) pruneBackups(occasion Occasion) (err error) {
	all := c.backups(occasion)
	for _, name := range all[:max(0, len(all)-keptBackups)] {
		err = errors.Join(err, os.Remove(name))
	}
	return err
}

// DailyBackupDue is also true if the clock has gone back by as much.
func (c Cluster) DailyBackupDue(now time.Time) bool {
	all := c.backups(Daily)
	return len(all) == 0 || now.Sub(modified(all[len(all)-1])).Abs() >= 24*time.Hour
}

func modified(name string) time.Time {
	info, err := os.Stat(name)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
