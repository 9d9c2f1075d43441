package backup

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
	"monok8s.io/monok8s/internal/formats"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/internal/users"
	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/kubeadm/state"
)

// Occasion is why a node took a backup by itself.
type Occasion string

// The occasions.
const (
	Daily         Occasion = "daily"
	BeforeUpgrade Occasion = "upgrade"

	anyOccasion Occasion = "*"
)

const (
	keptPerOccasion = 2
	// spareRoom must be left on the data partition, because a full disk stops etcd.
	spareRoom    = 128 << 20
	writeTimeout = 20 * time.Minute
)

// Store writes backups, and owns the node's folder of them.
type Store struct {
	Root state.Root
	Etcd etcd.Member
}

// Write saves etcd, the certificates and config in one file, at any path.
func (s Store) Write(ctx context.Context, path string, config *v1alpha1.MonoKSConfig) (Backup, error) {
	return s.WithTar(ctx, config, func(fill func(io.Writer) error) error {
		return durable.Write(path, 0o600, func(f *os.File) error { return Compress(f, fill) })
	})
}

// WithTar takes a snapshot, and then calls use with a function that writes the backup uncompressed.
func (s Store) WithTar(
	ctx context.Context, config *v1alpha1.MonoKSConfig, use func(fill func(io.Writer) error) error,
) (Backup, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	b, err := s.describe(ctx, config)
	if err != nil {
		return b, err
	}
	dir := s.Root.Path(paths.State)
	if free, need := durable.Room(dir), 2*etcd.DataOf(s.Root).Size()+spareRoom; free < need {
		return b, fmt.Errorf("the data partition has %s free, and a backup needs %s", text.Bytes(free), text.Bytes(need))
	}
	// A tar needs each size first, so the snapshot goes to a file. That is unlinked at once, so no crash leaves it.
	snapshot, err := os.CreateTemp(dir, ".snapshot.*.tmp")
	if err != nil {
		return b, err
	}
	defer snapshot.Close()
	if err := errors.Join(os.Remove(snapshot.Name()), s.Etcd.Snapshot(ctx, snapshot)); err != nil {
		return b, err
	}
	size, err := snapshot.Seek(0, io.SeekCurrent)
	if err != nil {
		return b, err
	}
	return b, use(func(w io.Writer) error { return b.writeTar(w, io.NewSectionReader(snapshot, 0, size)) })
}

// describe returns all of a backup except the snapshot.
func (s Store) describe(ctx context.Context, config *v1alpha1.MonoKSConfig) (Backup, error) {
	b := Backup{
		Format: formats.PlainBackup, Created: time.Now().UTC().Truncate(time.Second),
		Kubernetes: s.Root.ControlPlaneVersion(), Config: config,
	}
	identity, err := s.Root.Journal().Identity()
	if err != nil || identity == nil {
		return b, errors.Join(errors.New("this node has no cluster to back up"), err)
	}
	b.Identity = *identity
	if config != nil { // A restore must not bring back settings that were undone.
		b.Config = config.DeepCopy()
		b.Config.Spec.KubeadmPatch = s.Root.AppliedPatch(config.Spec.KubeadmPatch)
	}
	running, err := s.Etcd.Healthy(ctx)
	if err != nil {
		return b, err
	}
	if b.Etcd, err = state.ImageVersion(running); err != nil {
		return b, err
	}
	if list, damage := users.Read(s.Root.Path(paths.Users)); damage == nil {
		b.Users = list
	}
	b.pki, err = s.Root.ReadFiles(state.PKIFiles...)
	if b.pki[state.EncryptionConfig] != nil {
		b.Format = formats.Backup
	}
	return b, err
}

// Take adds a backup to the node's folder. Only then does it remove the oldest of that occasion.
func (s Store) Take(ctx context.Context, occasion Occasion, config *v1alpha1.MonoKSConfig) (err error) {
	if _, err := s.Write(ctx, s.nextPath(occasion), config); err != nil {
		return err
	}
	all := s.list(occasion)
	for _, path := range all[:max(0, len(all)-keptPerOccasion)] {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

// list returns an occasion's files, oldest first. The files are numbered, because the node's clock may be wrong.
func (s Store) list(occasion Occasion) []string {
	return s.Root.Glob(paths.Backups + "/[0-9]*-" + string(occasion) + ".tar.zst")
}

func (s Store) nextPath(occasion Occasion) string {
	last := 0
	for _, path := range s.list(anyOccasion) {
		digits, _, _ := strings.Cut(filepath.Base(path), "-")
		number, _ := strconv.Atoi(digits) // A user's file with another kind of name counts as 0.
		last = max(last, number)
	}
	return s.Root.Path(fmt.Sprintf("%s/%06d-%s.tar.zst", paths.Backups, last+1, occasion))
}

// DailyDue reports whether the last daily backup is a day old, or the clock has gone back by a day.
func (s Store) DailyDue(now time.Time) bool {
	all := s.list(Daily)
	return len(all) == 0 || now.Sub(modified(all[len(all)-1])).Abs() >= 24*time.Hour
}

// Advise adds to an error about etcd's data what the user can do about it. Nil stays nil.
func (s Store) Advise(cause error) error {
	if cause == nil {
		return nil
	}
	if len(s.Root.Journal().Peers()) > 0 {
		return fmt.Errorf("%w; the other control planes have the data, "+
			"so install this node afresh, and it joins them again", cause)
	}
	all := s.list(anyOccasion)
	if len(all) == 0 {
		return fmt.Errorf("%w; no empty cluster is started in its place, and this node has no backup; "+
			"bring one and run: ctl etcd restore FILE", cause)
	}
	newest := all[len(all)-1]
	return fmt.Errorf("%w; no empty cluster is started in its place; to go back to %s, run: ctl etcd restore %s",
		cause, modified(newest).UTC().Format(timeLayout), newest)
}

const timeLayout = "2006-01-02 15:04 MST"

func modified(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
