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
)

// moveSnapshot goes with etcdSet.
const moveSnapshot = paths.ControlPlane + "/etcd.db"

// Etcd returns the node's member.
func (c Cluster) Etcd() etcd.Member {
	return etcd.Member{
		PKI: c.path(pkiDir + "/etcd"), Dir: c.path(etcdDir),
		Name: c.Spec.NodeName, Address: c.Spec.APIServerAdvertiseAddress,
	}
}

// moveEtcd takes etcd to the release's version, if that is higher. The API server
// is stopped from before the snapshot until the new etcd is well, so a return to
// the snapshot in that time loses no write. Repair finishes whatever this leaves.
// One member of several is never restored, as the others go on taking writes.
func (c Cluster) moveEtcd(ctx context.Context) error {
	image, err := c.imageOf(etcdPod)
	if err != nil {
		return err
	}
	from, fromErr := versionIn(image)
	to, toErr := versionIn(c.Release.Images.Etcd)
	if err := errors.Join(fromErr, toErr); err != nil {
		return err
	} else if to.Compare(from) <= 0 {
		return durable.RemoveAll(c.path(memberSet))
	}
	members, err := c.Etcd().Members(ctx)
	if err != nil {
		return err
	}
	c.Say("Moving etcd from %s to %s", from, to)
	old, err := c.collect(manifestOf(etcdPod))
	if err != nil {
		return err
	}
	for _, part := range []func() error{
		c.KeepGood,
		func() error { return durable.RemoveAll(c.path(manifestOf(apiServerPod))) },
		func() error { return c.StopPod(ctx, apiServerPod) },
		func() error {
			if len(members) > 1 {
				return c.saveSet(memberSet, old)
			}
			if err := durable.Write(c.path(moveSnapshot), 0o600, func(f *os.File) error { return c.Etcd().Snapshot(ctx, f) }); err != nil {
				return err
			}
			return c.saveSet(etcdSet, old)
		},
		func() error { return c.kubeadm(ctx, initInput, nil, "init", "phase", "etcd", "local") },
		// Before the new etcd can change the data, no repair must bring back the old one's manifest.
		c.sync,
		c.KeepGood,
		func() error { return c.awaitEtcd(ctx, to) },
		c.sync,
		c.endEtcdMove,
	} {
		if err := part(); err != nil {
			return fmt.Errorf("moving etcd to %s: %w", to, err)
		}
	}
	good, err := c.loadSet(goodSet)
	if err != nil {
		return err
	}
	return c.putBack(fileSet{manifestOf(apiServerPod): good[manifestOf(apiServerPod)]})
}

func (c Cluster) awaitEtcd(ctx context.Context, want version.Version) error {
	return retry.Every(500*time.Millisecond).Do(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		running, err := c.Etcd().Healthy(ctx)
		if err == nil && "v"+running != want.String() {
			err = fmt.Errorf("etcd %s still runs", running)
		}
		return err
	})
}

// endEtcdMove first makes the good copy of etcd's manifest the one that fits its data.
func (c Cluster) endEtcdMove() error {
	if err := c.KeepGood(); err != nil {
		return err
	}
	if err := durable.RemoveAll(c.path(etcdSet)); err != nil {
		return err
	}
	return errors.Join(durable.RemoveAll(c.path(moveSnapshot)), durable.RemoveAll(c.path(memberSet)))
}

// takeBackMember gives one member of several its old etcd again, if the new one
// doesn't run, and another member shows that the cluster's data is still the old one's.
func (c Cluster) takeBackMember(ctx context.Context) error {
	old, err := c.loadSet(memberSet)
	if old == nil {
		return err
	}
	r, err := journalAt(c.Root).Load()
	if err != nil {
		return err
	}
	image, _ := imageIn(old[manifestOf(etcdPod)]) // Without a version, no data is its own.
	was, _ := versionIn(image)
	limited, cancel := context.WithTimeout(ctx, c.Patience(time.Minute))
	defer cancel()
	runs := retry.Every(time.Second).Do(limited, func() error { return c.Etcd().Runs(limited) }) == nil
	if data, err := versionIn(c.Etcd().DataVersion(ctx, r.Peers)); !runs && err == nil && data.SameMinor(was) {
		if err := c.replace(ctx, old); err != nil {
			return err
		}
	}
	return c.endEtcdMove()
}

// abandonEtcdMove is the only restore that nobody asks for.
func (c Cluster) abandonEtcdMove(ctx context.Context) error {
	old, err := c.loadSet(etcdSet)
	if err != nil {
		return err
	}
	if old == nil {
		return os.RemoveAll(c.path(moveSnapshot))
	}
	image, err := imageIn(old[manifestOf(etcdPod)])
	if err != nil {
		return err
	}
	if err := c.StopPod(ctx, etcdPod); err != nil {
		return err
	}
	if err := c.restoreEtcd(ctx, image, c.path(moveSnapshot), func(*record) {}); err != nil {
		return fmt.Errorf("taking etcd back to before its move: %w", err)
	}
	c.Say("The move of etcd was cut short, so it is back at its snapshot; the API server was stopped, and no write is lost")
	if err := c.putBack(old); err != nil {
		return err
	}
	return c.endEtcdMove()
}

// restoreEtcd runs the etcdutl of the image that is to read the result. note is
// journalled once that has worked, and before the data is replaced.
func (c Cluster) restoreEtcd(ctx context.Context, image, snapshot string, note func(*record)) error {
	const etcdutl = paths.Run + "/etcdutl"
	ctx, cancel := context.WithTimeout(ctx, phaseTimeout)
	defer cancel()
	defer func() { _ = os.Remove(c.path(etcdutl)) }() // It is in memory.
	if err := c.images().Extract(image, "/usr/local/bin/etcdutl", c.path(etcdutl)); err != nil {
		return err
	}
	// Each restore of one snapshot must pass the revisions of the last.
	restores := 0
	if err := c.updateJournal(func(r *record) { r.Restores++; restores = r.Restores }); err != nil {
		return err
	}
	return c.Etcd().Restore(ctx, c.path(etcdutl), snapshot, restores*1_000_000_000, func() error { return c.updateJournal(note) })
}
