package upgrade

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/version"
)

const handOverAttempts = 3

// needsHandOver is also true for a control plane that is there already, since an
// earlier hand-over may not have ended. One that is further ahead stays so.
func needsHandOver(running, next image.Manifest, controlPlane version.Version) bool {
	if running.Kubernetes == nil || next.Kubernetes == nil || controlPlane.IsZero() {
		return false
	}
	to := next.Kubernetes.Version
	return to.Compare(controlPlane) > 0 || to == controlPlane && to.Compare(running.Kubernetes.Version) > 0
}

// NeedsHandOver reports whether the staged release must upgrade the control plane before its trial.
func (u Updater) NeedsHandOver(attempt Attempt) bool {
	if attempt.Phase != Staged {
		return false
	}
	next, _ := u.Boot.Disk.Manifest(attempt.Slot) // A slot that has rotted since fails its trial.
	return needsHandOver(u.Boot.Manifest, next, u.ReadCluster().ControlPlane)
}

// ControlPlane is what the running release does around a hand-over.
type ControlPlane struct {
	// Prepare takes a backup, and keeps what Undo needs. It succeeds once before any HandOver.
	// It reports whether another control plane has gone to that Kubernetes first.
	Prepare func(context.Context, version.Version) (afterOthers bool, err error)
	// HandOver runs the staged release's ctl.
	HandOver func(context.Context) error
	// Repair tidies up after a HandOver that failed, and Undo after the last.
	Repair, Undo func(context.Context) error
	// MayGoDown is asked again before the reboot, as a hand-over takes minutes.
	MayGoDown func(context.Context) error
}

// MoveControlPlane carries an attempt that is Upgrading to its trial, for which
// a reboot is due, or to its undoing. After an error or a power cut, call it again.
func (u Updater) MoveControlPlane(ctx context.Context, cp ControlPlane) (reboot bool, err error) {
	for {
		attempt, err := u.Attempt()
		switch {
		case err != nil || attempt.Phase != Upgrading:
			return false, err
		case attempt.HandedOver:
			if err := cp.MayGoDown(ctx); err != nil {
				return false, err
			}
			err := u.unlessReplaced(ctx, attempt, u.arm)
			return err == nil, err
		}
		if err := cp.Repair(ctx); err != nil {
			return false, err
		}
		if attempt.HandOvers < handOverAttempts {
			err = u.handOver(ctx, attempt, cp)
		} else if err = cp.Undo(ctx); err == nil {
			attempt.Phase = Failed
			err = u.Update(ctx, attempt)
		}
		if err != nil {
			return false, err
		}
	}
}

// handOver spends an attempt before it makes it: one that hangs the machine can't do so after.
func (u Updater) handOver(ctx context.Context, attempt Attempt, cp ControlPlane) error {
	attempt.HandOvers++
	spent := attempt
	spent.Reason = "a reboot, a power cut or a crash of the agent cut it short"
	if err := u.Update(ctx, spent); err != nil {
		return err
	}
	// kubeadm takes a minute for each pod even on a fast machine.
	limit := max(attempt.HealthTimeout(), DefaultHealthTimeout)
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var err error
	if !attempt.Prepared {
		if attempt.AfterOthers, err = cp.Prepare(limited, attempt.Version.Kubernetes()); err == nil {
			attempt.Prepared, spent.Prepared, spent.AfterOthers = true, true, attempt.AfterOthers
			err = u.Update(ctx, spent)
		}
	}
	if err == nil {
		err = cp.HandOver(limited)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil:
		attempt.HandedOver, attempt.Reason = true, ""
	case errors.Is(err, context.DeadlineExceeded) && limited.Err() != nil:
		attempt.Reason = ReasonOf(fmt.Errorf("it had not finished after %s: %w", limit, err))
	default:
		attempt.Reason = ReasonOf(err)
	}
	if err != nil {
		slog.Warn("upgrade: the hand-over failed", "attempt", attempt.HandOvers, "cause", err)
	}
	return u.Update(ctx, attempt)
}

// Abandon leaves an attempt that is Upgrading with nothing but its undoing.
func (u Updater) Abandon(ctx context.Context, reason string) error {
	attempt, err := u.Attempt()
	if err != nil || attempt.Phase != Upgrading {
		return err
	}
	attempt.HandOvers, attempt.HandedOver, attempt.Abandoned, attempt.Reason = handOverAttempts, false, true, reason
	return u.Update(ctx, attempt)
}

// HandingOver reports whether a hand-over is under way. It is false in a boot that is stuck before the kubelet,
// without which none can go on: another release, a config or a restore may be the cure.
func (u Updater) HandingOver() bool {
	attempt, _ := u.Attempt() // An unreadable one is not under way.
	_, err := os.Stat(filepath.Join(u.Root, paths.KubeletRan))
	return attempt.Phase == Upgrading && err == nil
}
