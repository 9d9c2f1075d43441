package kubeadm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/etcd"
)

// pendingBackup is restored at the next boot, when nothing of the cluster runs.
const pendingBackup = paths.ControlPlane + "/restore.tar.zst"

// RestorePending reports whether a backup waits for Restore.
func (c Cluster) RestorePending() bool { return c.exists(pendingBackup) }

// CheckAlone returns an error if another member of the node's etcd runs. A restore would split the cluster.
func (c Cluster) CheckAlone(ctx context.Context) error {
	r, err := journalAt(c.Root).Load()
	if peer := etcd.FirstListening(ctx, r.Peers); peer != "" {
		return fmt.Errorf("etcd's member at %s is running, and a restore makes a cluster of one; switch the other control planes off first, and install them afresh afterwards", peer)
	}
	return err
}

// OrderRestore leaves a backup for Restore, if the node can take it.
func (c Cluster) OrderRestore(backup io.Reader) (b Backup, err error) {
	err = durable.Write(c.path(pendingBackup), 0o600, func(f *os.File) error {
		if _, err := io.Copy(f, backup); err != nil {
			return err
		}
		if b, err = ReadBackup(f.Name(), io.Discard); err != nil {
			return errors.Unwrap(err) // The name is not the user's.
		}
		_, err = c.taker(b)
		return err
	})
	return b, err
}

// taker returns the control plane that would run on a backup's data: the node's own, or else its release's.
func (c Cluster) taker(b Backup) (image.Kubernetes, error) {
	k := c.Release
	if running := ControlPlaneVersion(c.Root); !running.IsZero() {
		etcdImage, err := c.imageOf(etcdPod)
		if err != nil {
			return k, err
		}
		k.Version, k.Images.Etcd = running, etcdImage
	}
	if ca, err := os.ReadFile(c.path(caCert)); err == nil && !bytes.Equal(ca, b.pki[caCert]) {
		return k, errors.New("it is of another cluster; `ctl install --restore` puts one on a blank disk")
	}
	if err := b.Fits(k); err != nil {
		return k, err
	}
	if _, err := c.images().ImageID(k.Images.Etcd); err != nil {
		return k, fmt.Errorf("it takes the etcdutl of a seeded etcd image: %w", err)
	}
	return k, nil
}

// Restore carries out the pending restore, before the kubelet's first start in
// a boot. It needs no Spec. A node with a cluster gets only etcd's data, and gives
// up if that fails. A blank one gets all that kubeadm can't make anew.
func (c Cluster) Restore(ctx context.Context) error {
	const snapshot = paths.ControlPlane + "/restore.db"
	defer func() { _ = os.Remove(c.path(snapshot)) }() // Sweep takes what is left.
	var b Backup
	err := durable.Write(c.path(snapshot), 0o600, func(f *os.File) (err error) {
		b, err = ReadBackup(c.path(pendingBackup), f)
		return err
	})
	if err == nil {
		err = c.restoreFrom(ctx, b, c.path(snapshot))
	}
	switch {
	case err == nil:
		c.Say("Restored the backup of %s", b.Created.Format("2006-01-02 15:04 MST"))
	case ctx.Err() != nil || ControlPlaneVersion(c.Root).IsZero():
		return err
	default:
		c.Say("The backup was not restored: %s", err)
	}
	return durable.RemoveAll(c.path(pendingBackup))
}

func (c Cluster) restoreFrom(ctx context.Context, b Backup, snapshot string) error {
	k, err := c.taker(b)
	if err != nil {
		return err
	}
	if ControlPlaneVersion(c.Root).IsZero() {
		if err := c.putBack(b.pki); err != nil {
			return err
		}
	}
	var identity Identity
	err = c.updateJournal(func(r *record) {
		if r.Identity == nil {
			r.Identity, r.Done = &b.Identity, []string{"preflight", "certs", etcdStarted}
		}
		identity = *r.Identity
	})
	if err != nil {
		return err
	}
	c.Spec = identity.Complete(c.Spec)
	// Before the data is replaced, so that no cut leaves it without the pause.
	err = c.restoreEtcd(ctx, k.Images.Etcd, snapshot, func(r *record) {
		// What these put in the cluster may be older than the node.
		r.Done = slices.DeleteFunc(r.Done, func(done string) bool { return done == "upload-config" || done == "addon" || done == etcdStarted })
		r.Done = append(r.Done, etcdStarted)
		r.Restored, r.Joins, r.Peers = true, false, nil
	})
	if err != nil {
		return err
	}
	// A move of etcd that was cut short has no more use for its own snapshot.
	return durable.RemoveAll(c.path(etcdSet))
}

// AfterRestore runs work, until it has succeeded once, for each restore by hand.
func (c Cluster) AfterRestore(work func() error) error {
	if r, err := journalAt(c.Root).Load(); err != nil || !r.Restored {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	return c.updateJournal(func(r *record) { r.Restored = false })
}

// Sweep removes the unfinished files that power cuts have left. Nothing may be writing them.
func (c Cluster) Sweep() (err error) {
	for _, name := range c.glob(paths.ControlPlane+"/.*.tmp", paths.ControlPlane+"/restore.db", paths.Backups+"/.*.tmp", kubeletSettings+"/.*.tmp") {
		err = errors.Join(err, os.Remove(name))
	}
	return err
}
