package upgrade

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/journal"
	"monok8s.io/monok8s/internal/lock"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/version"
)

// ErrBusy means that another process is changing the slots.
var ErrBusy = errors.New("another upgrade is writing the inactive slot")

// Updater changes a node's slots, boot state and journal. Several processes may
// each have one.
type Updater struct {
	Boot   boot.Record
	BootID string
	// Root is where the node's file system is: "/" on the node itself.
	Root string
	// Trusted, unless empty, holds the only keys whose releases are staged.
	Trusted []image.PublicKey
	// ReadCluster returns the node's part in its cluster. Stage, StagePrevious, Begin and NeedsHandOver call it, so
	// only a caller that uses none of them may leave it nil.
	ReadCluster func() ClusterState
}

// ClusterState is what an upgrade must know about the Kubernetes on this node. It is zero on a node without any.
type ClusterState struct {
	// ControlPlane is the Kubernetes version of the static pod manifests. It is zero on a worker.
	ControlPlane version.Version
	// HasOthers is true if the cluster has other nodes.
	HasOthers bool
	// Encrypts is true if the node has keys for Secrets, and Retired if the shared admin credentials are revoked.
	Encrypts, Retired bool
	// EtcdSize is the size of the etcd database in bytes.
	EtcdSize int64
}

func (u Updater) journal() journal.File[Attempt] {
	return journal.File[Attempt]{Path: filepath.Join(u.Root, paths.Journals, "upgrade")}
}

// Attempt returns the latest attempt, or the zero one.
func (u Updater) Attempt() (Attempt, error) {
	attempt, err := u.journal().Load()
	if errors.Is(err, journal.ErrDamaged) {
		// The boot state decides the outcome of an upgrade, so only its description is lost.
		slog.Warn("the upgrade journal is damaged, so the last upgrade's record is lost", "cause", err)
		return Attempt{}, nil
	}
	return attempt, err
}

// Trial reports whether the running slot is on trial.
func (u Updater) Trial() bool {
	state, err := u.Boot.Disk.State().Read()
	if err != nil {
		return u.Boot.Trial
	}
	return state.Trial == u.Boot.Slot
}

// hasFallback is false if the committed slot is known not to boot, so that a reboot would return to this slot.
func hasFallback(b boot.Record, state bootenv.State) bool {
	return !slices.Contains(b.Notes, bootenv.LastResort) && parseMemo(state.Memo).rescue != idOf(b.Manifest)
}

// locked runs change while no other process can change the slots or the journal. The boot state has its own lock, so
// that Fail can end a trial without this one.
func (u Updater) locked(ctx context.Context, change func() error) error {
	// Only a flash holds the lock for longer than this.
	held, err := lock.Take(ctx, filepath.Join(u.Root, paths.SlotLock),
		retry.Backoff{First: 20 * time.Millisecond, Max: time.Second, Attempts: 8})
	if errors.Is(err, lock.ErrHeld) {
		return ErrBusy
	} else if err != nil {
		return err
	}
	defer held.Close()
	return change()
}

// Update saves a changed attempt. It fails if the journal now holds the attempt of another order.
func (u Updater) Update(ctx context.Context, attempt Attempt) error {
	slog.Info("upgrade: " + attempt.String())
	return u.unlessReplaced(ctx, attempt, u.journal().Save)
}

func (u Updater) unlessReplaced(ctx context.Context, attempt Attempt, change func(Attempt) error) error {
	return u.locked(ctx, func() error {
		if now, err := u.Attempt(); err != nil || now.Order != attempt.Order {
			return errors.Join(errors.New("another upgrade has replaced this one"), err)
		}
		return change(attempt)
	})
}
