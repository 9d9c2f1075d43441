package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"net"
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
		Name: c.Spec.NodeName, PeerURL: "https://" + net.JoinHostPort(c.Spec.APIServerAdvertiseAddress, "2380"),
	}
}

// moveEtcd takes etcd to the release's version, if that is higher. The API server
// is stopped from before the snapshot until the new etcd is well, so a return to
// the snapshot in that time loses no write. Repair finishes whatever this leaves.
func (c Cluster) moveEtcd(ctx context.Context) error {
	image, err := c.imageOf(etcdPod)
	if err != nil {
		return err
	}
	from, fromErr := versionIn(image)
	to, toErr := versionIn(c.Release.Images.Etcd)
	if err := errors.Join(fromErr, toErr); err != nil || to.Compare(from) <= 0 {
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
			return durable.Write(c.path(moveSnapshot), 0o600, func(f *os.File) error { return c.Etcd().Snapshot(ctx, f) })
		},
		func() error { return c.saveSet(etcdSet, old) },
		func() error { return c.kubeadm(ctx, initTemplate, nil, "init", "phase", "etcd", "local") },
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
	return durable.RemoveAll(c.path(moveSnapshot))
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
	if err := c.restoreEtcd(ctx, image, c.path(moveSnapshot)); err != nil {
		return fmt.Errorf("taking etcd back to before its move: %w", err)
	}
	c.Say("The move of etcd was cut short, so it is back at its snapshot; the API server was stopped, and no write is lost")
	if err := c.putBack(old); err != nil {
		return err
	}
	return c.endEtcdMove()
}

// restoreEtcd runs the etcdutl of the image that is to read the result.
func (c Cluster) restoreEtcd(ctx context.Context, image, snapshot string) error {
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
	return c.Etcd().Restore(ctx, c.path(etcdutl), snapshot, restores*1_000_000_000)
}
