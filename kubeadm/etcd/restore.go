package etcd

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/state"
)

const (
	restoreTimeout = 20 * time.Minute
	// A restore raises the revision by revisionStep or more. No cluster makes revisionsPerSecond.
	revisionStep, revisionsPerSecond = 1_000_000_000, 10_000_000
	// Etcdutl is the path of etcdutl in etcd's image.
	Etcdutl = "/usr/local/bin/etcdutl"
)

// Restore replaces a member's data with a snapshot. The result is a new cluster of one, which no earlier member
// takes for its own.
type Restore struct {
	Root state.Root
	// Name and Address are the member's.
	Name, Address string
	// Image is the seeded etcd image that will run on the result. Its etcdutl does the work.
	Image string
	// Snapshot is the path of the snapshot on the node.
	Snapshot string
	// BeforeSwap, if set, changes the journal after etcdutl has succeeded and before the data is replaced.
	BeforeSwap func(*state.Record)
	// Run runs etcdutl.
	Run func(context.Context, command.Command) ([]byte, error)
}

// Do carries out the restore. The member must not be running. After a power cut, Do can be repeated.
func (r Restore) Do(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, restoreTimeout)
	defer cancel()
	data := DataOf(r.Root)
	dir := data.path(restoringDir)
	if err := errors.Join(durable.MkdirAll(data.dir), os.RemoveAll(dir)); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // The next restore removes what is left.
	if err := r.unpack(ctx, dir); err != nil {
		return err
	}
	if r.BeforeSwap != nil {
		if err := r.Root.Journal().Update(r.BeforeSwap); err != nil {
			return err
		}
	}
	return data.swapInRestored()
}

// unpack has etcdutl write a data folder.
func (r Restore) unpack(ctx context.Context, dir string) error {
	etcdutl := r.Root.Path(paths.Run + "/etcdutl")
	defer func() { _ = os.Remove(etcdutl) }() // The file is in memory, so a reboot removes it too.
	if err := seed.Layout(r.Root.Path(paths.Images)).Extract(r.Image, Etcdutl, etcdutl); err != nil {
		return err
	}
	bump, err := r.revisionBump(ctx, etcdutl)
	if err != nil {
		return err
	}
	_, err = r.Run(ctx, command.Command{Name: etcdutl, Args: []string{
		"snapshot", "restore", r.Root.Path(r.Snapshot),
		"--data-dir", dir,
		"--name", r.Name,
		"--initial-cluster", r.Name + "=" + peerURL(r.Address),
		"--initial-advertise-peer-urls", peerURL(r.Address),
		"--initial-cluster-token", rand.Text(),
		"--bump-revision", strconv.FormatInt(bump, 10),
		"--mark-compacted",
	}})
	if err != nil {
		return err
	}
	return durable.SyncTree(dir)
}

// revisionEpoch is when the clock's revision was zero.
var revisionEpoch = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// revisionBump returns how much the snapshot's revision must rise to pass every revision that a client has seen. A client
// with a higher one would take its cache for current. Earlier restores are known from the journal, but those on a disk
// that is gone only from the clock.
func (r Restore) revisionBump(ctx context.Context, etcdutl string) (int64, error) {
	out, err := r.Run(ctx, command.Command{
		Name: etcdutl, Args: []string{"snapshot", "status", r.Root.Path(r.Snapshot), "--write-out", "json"},
	})
	if err != nil {
		return 0, err
	}
	var snapshot struct{ Revision int64 }
	if err := json.Unmarshal(out, &snapshot); err != nil {
		return 0, fmt.Errorf("the status of the snapshot: %w", err)
	}
	revision := max(snapshot.Revision+revisionStep, int64(time.Since(revisionEpoch).Seconds())*revisionsPerSecond)
	err = r.Root.Journal().Update(func(record *state.Record) {
		revision = max(revision, int64(record.Restores+1)*revisionStep)
		record.Restores = int((revision + revisionStep - 1) / revisionStep)
	})
	return revision - snapshot.Revision, err
}
