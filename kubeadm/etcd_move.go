package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/kubeadm/state"
)

// moveSnapshot is the snapshot that goes with state.LoneEtcdSet.
const moveSnapshot = paths.ControlPlane + "/etcd.db"

// etcdMove takes the node's etcd member to a higher version, or back if that fails.
//
// The API server is stopped until the new etcd is healthy. So a lone member can return to a snapshot and lose no
// write: Repair.Run does that. One member of several is never restored, because the others go on taking writes.
// Upgrade.Undo gives it its old manifest instead.
type etcdMove struct{ cluster Cluster }

// run moves etcd to the release's version, if that is higher.
func (m etcdMove) run(ctx context.Context) error {
	c := m.cluster
	image, err := c.Root.PodImage(state.EtcdPod)
	if err != nil {
		return err
	}
	from, fromErr := state.ImageVersion(image)
	to, toErr := state.ImageVersion(c.Release.Images.Etcd)
	if err := errors.Join(fromErr, toErr); err != nil {
		return err
	} else if to.Compare(from) <= 0 {
		return c.Root.Remove(state.EtcdMemberSet)
	}
	members, err := c.Etcd().Members(ctx)
	if err != nil {
		return err
	}
	c.Say("Moving etcd from %s to %s", from, to)
	err = inOrder(
		c.Repair().SaveGoodFiles,
		func() error { return c.Root.Remove(state.Manifest(state.APIServerPod)) },
		func() error { return c.stopPod(ctx, state.APIServerPod) },
		func() error { return m.saveUndoFiles(ctx, len(members) == 1) },
		func() error { return c.runner().initPhase(ctx, "etcd local") },
		// The new etcd may change the data's format. From here on, no repair may bring back the old manifest.
		c.Root.Sync,
		c.Repair().SaveGoodFiles,
		func() error { return m.awaitVersion(ctx, to) },
		c.Root.Sync,
		m.end,
	)
	if err != nil {
		return fmt.Errorf("moving etcd to %s: %w", to, err)
	}
	return m.putBackAPIServer()
}

// saveUndoFiles saves the old manifest, and a snapshot if the member is alone.
func (m etcdMove) saveUndoFiles(ctx context.Context, alone bool) error {
	root := m.cluster.Root
	old, err := root.ReadFiles(state.Manifest(state.EtcdPod))
	if err != nil {
		return err
	}
	if !alone {
		return root.SaveSet(state.EtcdMemberSet, old)
	}
	snapshot := func(f *os.File) error { return m.cluster.Etcd().Snapshot(ctx, f) }
	if err := durable.Write(root.Path(moveSnapshot), 0o600, snapshot); err != nil {
		return err
	}
	return root.SaveSet(state.LoneEtcdSet, old)
}

func (m etcdMove) awaitVersion(ctx context.Context, want version.Version) error {
	return etcdPoll.Do(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		running, err := m.cluster.Etcd().Healthy(ctx)
		if err == nil && "v"+running != want.String() {
			err = fmt.Errorf("etcd %s still runs", running)
		}
		return err
	})
}

func (m etcdMove) putBackAPIServer() error {
	good, err := m.cluster.Root.LoadSet(state.GoodSet)
	if err != nil {
		return err
	}
	manifest := state.Manifest(state.APIServerPod)
	return m.cluster.Root.WriteFiles(state.FileSet{manifest: good[manifest]})
}

// end removes what saveUndoFiles has saved. It first updates the good copies, so that no repair brings back a manifest
// that doesn't fit etcd's data.
func (m etcdMove) end() error {
	root := m.cluster.Root
	if err := m.cluster.Repair().SaveGoodFiles(); err != nil {
		return err
	}
	if err := root.Remove(state.LoneEtcdSet); err != nil {
		return err
	}
	return errors.Join(root.Remove(moveSnapshot), root.Remove(state.EtcdMemberSet))
}

// undoMember gives one member of several its old manifest again, if the new etcd doesn't run and another member
// shows that the cluster's data still has the old format. Until one of the two answers, it fails and keeps the old
// manifest for the next attempt.
func (m etcdMove) undoMember(ctx context.Context) error {
	c := m.cluster
	old, err := c.Root.LoadSet(state.EtcdMemberSet)
	if old == nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, c.Timeout(time.Minute))
	defer cancel()
	if retry.Every(time.Second).Do(limited, func() error { return c.Etcd().Runs(limited) }) == nil {
		return m.end()
	}
	format, err := c.Etcd().StorageVersion(ctx, c.journal().Peers())
	if err != nil {
		return fmt.Errorf("the new etcd doesn't run, and no other member says whether the old one can: %w", err)
	}
	if format.SameMinor(old.PodVersion(state.EtcdPod)) {
		if err := c.Repair().replace(ctx, old); err != nil {
			return err
		}
	}
	return m.end()
}

// undoLone takes a lone member back to the snapshot of a move that didn't end. It is the only restore that a node
// does without being asked.
func (m etcdMove) undoLone(ctx context.Context) error {
	c := m.cluster
	old, err := c.Root.LoadSet(state.LoneEtcdSet)
	if err != nil {
		return err
	}
	if old == nil {
		return os.RemoveAll(c.Root.Path(moveSnapshot))
	}
	image, err := state.ImageIn(old[state.Manifest(state.EtcdPod)])
	if err != nil {
		return err
	}
	if err := c.stopPod(ctx, state.EtcdPod); err != nil {
		return err
	}
	err = etcd.Restore{
		Root: c.Root, Name: c.Spec.NodeName, Address: c.Spec.APIServerAdvertiseAddress,
		Image: image, Snapshot: moveSnapshot, Run: c.Tools.Run,
	}.Do(ctx)
	if err != nil {
		return fmt.Errorf("taking etcd back to before its move: %w", err)
	}
	c.Say("The move of etcd was cut short, so it is back at its snapshot; " +
		"the API server was stopped, and no write is lost")
	if err := c.Root.WriteFiles(old); err != nil {
		return err
	}
	return m.end()
}
