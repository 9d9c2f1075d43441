package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/jsonfile"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/kubeadm/state"
)

// pendingFile is the backup that the next boot restores, while nothing of the cluster runs.
const pendingFile = paths.ControlPlane + "/restore.tar.zst"

// RestorePending reports whether a backup waits for Restore.Run.
func RestorePending(root state.Root) bool { return root.Exists(pendingFile) }

// Restore takes a node's cluster back to a backup, or brings a backup's cluster to a blank node.
type Restore struct {
	Root state.Root
	// Release is the Kubernetes that a blank node will run.
	Release manifest.Kubernetes
	// Endpoint is the config's apiServerEndpoint.
	Endpoint string
	Etcd     etcd.Client
	// RunCommand runs etcdutl.
	RunCommand func(context.Context, command.Command) ([]byte, error)
	// Say writes a line to the console.
	Say func(format string, args ...any)
}

// CheckAlone returns an error if another member of the node's etcd runs, because a restore would split the cluster.
func (r Restore) CheckAlone(ctx context.Context) error {
	record, err := r.Root.Journal().Load()
	if peer := etcd.FirstListening(ctx, r.Etcd, record.Peers); peer != "" {
		return fmt.Errorf("etcd's member at %s is running, and a restore makes a cluster of one; "+
			"switch the other control planes off first, and install them afresh afterwards", peer)
	}
	return err
}

// Schedule stores a backup for Run, after checking that this node can restore it.
func (r Restore) Schedule(file io.Reader) (b Backup, err error) {
	err = durable.Write(r.Root.Path(pendingFile), 0o600, func(f *os.File) error {
		if _, err := io.Copy(f, file); err != nil {
			return err
		}
		if _, err := f.Seek(0, io.SeekStart); err != nil {
			return err
		}
		if b, err = Parse(f, io.Discard); err != nil {
			return err
		}
		if b.pki[state.EncryptionConfig] != nil && !r.isBlank() && !r.Root.Exists(state.EncryptionConfig) {
			return errors.New("the backup's Secrets are encrypted, and this node's are not; run `ctl secrets encrypt` first")
		}
		_, err = r.etcdImageFor(b)
		return err
	})
	return b, err
}

func (r Restore) isBlank() bool { return r.Root.ControlPlaneVersion().IsZero() }

// etcdImageFor returns the etcd that would run on a backup's data, or why the node can't restore the backup.
func (r Restore) etcdImageFor(b Backup) (ref string, err error) {
	k := r.Release
	if !r.isBlank() {
		k.Version = r.Root.ControlPlaneVersion()
		if k.Images.Etcd, err = r.Root.PodImage(state.EtcdPod); err != nil {
			return "", err
		}
	}
	if ca, err := os.ReadFile(r.Root.Path(state.CACert)); err == nil && !bytes.Equal(ca, b.pki[state.CACert]) {
		return "", errors.New("it is of another cluster; `ctl install --restore` puts one on a blank disk")
	}
	if err := b.Fits(k); err != nil {
		return "", err
	}
	if _, err := seed.Layout(r.Root.Path(paths.Images)).ImageID(k.Images.Etcd); err != nil {
		return "", fmt.Errorf("it takes the etcdutl of a seeded etcd image: %w", err)
	}
	return k.Images.Etcd, nil
}

// Run restores the scheduled backup. Call it before the kubelet's first start in a boot.
//
// A blank node gets etcd's data and everything that kubeadm can't make anew, and the backup stays scheduled until
// that works. A node with a cluster gets only etcd's data. If that fails, it says so and keeps its cluster.
func (r Restore) Run(ctx context.Context) error {
	snapshot := r.Root.Path(state.RestoreSnapshot)
	defer func() { _ = os.Remove(snapshot) }() // Root.RemoveTempFiles removes what is left.
	var b Backup
	err := durable.Write(snapshot, 0o600, func(f *os.File) (err error) {
		b, err = Read(r.Root.Path(pendingFile), f)
		return err
	})
	if err == nil {
		err = r.restore(ctx, b)
	}
	switch {
	case err == nil:
		r.Say("Restored the backup of %s", b.Created.Format(timeLayout))
	case ctx.Err() != nil || r.isBlank():
		return err
	default:
		r.Say("The backup was not restored: %s", err)
	}
	return r.Root.Remove(pendingFile)
}

func (r Restore) restore(ctx context.Context, b Backup) error {
	etcdImage, err := r.etcdImageFor(b)
	if err != nil {
		return err
	}
	if r.isBlank() {
		if err := r.Root.WriteFiles(b.pki); err != nil {
			return err
		}
		if !b.Users.IsEmpty() {
			if err := jsonfile.Write(r.Root.Path(paths.Users), b.Users, 0o644); err != nil {
				return err
			}
		}
	}
	var identity state.Identity
	err = r.Root.Journal().Update(func(record *state.Record) {
		if record.Identity == nil {
			record.Identity = new(b.Identity.OnAnotherBox(r.Endpoint))
			record.Done = []string{state.PhasePreflight, state.PhaseCerts, state.PhaseEtcdStarted}
		}
		identity = *record.Identity
	})
	if err != nil {
		return err
	}
	err = etcd.Restore{
		Root: r.Root, Name: identity.NodeName, Address: identity.Address,
		Image: etcdImage, Snapshot: state.RestoreSnapshot, BeforeSwap: markRestored, Run: r.RunCommand,
	}.Do(ctx)
	if err != nil {
		return err
	}
	// If a move of etcd was cut short, the repair must not go back to that move's snapshot.
	return r.Root.Remove(state.LoneEtcdSet)
}

// markRestored runs before the data is replaced, so that no power cut leaves restored data with upgrades unpaused.
func markRestored(record *state.Record) {
	// What these phases put in the cluster may be older than the node's release.
	record.Forget(state.PhaseUploadConfig, state.PhaseAddon)
	record.MarkDone(state.PhaseEtcdStarted)
	record.Restored, record.Joins, record.Peers = true, false, nil
}
