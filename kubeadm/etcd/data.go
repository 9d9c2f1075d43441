package etcd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
)

func (m Member) path(name string) string { return filepath.Join(m.Dir, name) }

// Size returns that of the database, or 0 if there is none.
func (m Member) Size() int64 {
	info, err := os.Stat(m.path("member/snap/db"))
	if err != nil {
		return 0
	}
	return info.Size()
}

// CheckData finds the losses after which etcd would start, but as a new and empty cluster.
func (m Member) CheckData() error {
	if m.Size() == 0 {
		return fmt.Errorf("etcd's database %s is missing or empty", m.path("member/snap/db"))
	}
	if logs, _ := filepath.Glob(m.path("member/wal/*.wal")); len(logs) == 0 { // The pattern is valid.
		return fmt.Errorf("etcd's log in %s is missing", m.path("member/wal"))
	}
	return nil
}

// Wipe removes the data of a member that is not running.
func (m Member) Wipe() error { return durable.RemoveAll(m.path("member")) }

// Restore replaces the data of a member that is not running, and keeps what it
// had until the next time. It may be repeated after a power cut. The revision goes
// up by bump, so that nobody's cache of a later one passes for current. The
// result is a new cluster of one, which no earlier member takes for its own.
func (m Member) Restore(ctx context.Context, etcdutl, snapshot string, bump int, beforeSwap func() error) error {
	next := m.path("restoring")
	if err := errors.Join(durable.MkdirAll(m.Dir), os.RemoveAll(next)); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(next) }() // The next restore tries again.
	_, err := command.Run(ctx, etcdutl, "snapshot", "restore", snapshot, "--data-dir", next,
		"--name", m.Name, "--initial-cluster", m.Name+"="+m.peerURL(), "--initial-advertise-peer-urls", m.peerURL(),
		"--initial-cluster-token", rand.Text(), "--bump-revision", fmt.Sprint(bump), "--mark-compacted")
	if err == nil {
		err = durable.SyncTree(next)
	}
	if err == nil {
		err = beforeSwap()
	}
	if err != nil {
		return err
	}
	if err := m.setAside(); err != nil {
		return err
	}
	return errors.Join(os.Rename(filepath.Join(next, "member"), m.path("member")), durable.Sync(m.Dir))
}

// unusedMark says that the data is a restore's, on which etcd has not run.
const unusedMark = "restored"

// setAside doesn't let a repeated restore take the first one's result for what it is to keep.
func (m Member) setAside() error {
	_, noData := os.Stat(m.path("member"))
	if _, used := os.Stat(m.path(unusedMark)); used != nil && noData == nil {
		if err := errors.Join(os.RemoveAll(m.path("replaced")), os.Rename(m.path("member"), m.path("replaced"))); err != nil {
			return err
		}
	}
	if err := durable.WriteFile(m.path(unusedMark), nil, 0o600); err != nil {
		return err
	}
	return m.Wipe()
}

// Release must come between a restore and etcd's start.
func (m Member) Release() error { return durable.RemoveAll(m.path(unusedMark)) }
