package upgrade

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/version"
)

const handOverAttempts = 3

// needsHandOver reports whether next must upgrade the control plane. That includes a control plane that has next's
// version already, because an earlier hand-over may not have finished. A newer one is left as it is.
func needsHandOver(running, next manifest.Manifest, controlPlane version.Version) bool {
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
	next, _ := u.Boot.Disk.Manifest(attempt.Slot) // A slot that was damaged since staging fails its trial.
	return needsHandOver(u.Boot.Manifest, next, u.ReadCluster().ControlPlane)
}

// ControlPlane holds the operations that the running release performs around a hand-over.
type ControlPlane struct {
	// Prepare takes a backup, and saves what Undo needs. It succeeds once before any HandOver. It reports whether
	// another control plane was upgraded to that Kubernetes version first.
	Prepare func(context.Context, version.Version) (afterOthers bool, err error)
	// HandOver runs the staged release's ctl.
	HandOver func(context.Context) error
	// Repair cleans up after a failed HandOver. Undo restores the old control plane after the last one has failed.
	Repair, Undo func(context.Context) error
	// MayGoDown is checked again before the reboot, because a hand-over takes minutes.
	MayGoDown func(context.Context) error
}

// MoveControlPlane upgrades the control plane for an attempt in the phase Upgrading. It either arms the trial and
// reports that a reboot is due, or undoes the change. After an error or a power cut, call it again.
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

// handOver runs one hand-over. It counts it first, because a hand-over that hangs the machine can't be counted
// afterwards.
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

// Abandon gives up an attempt in the phase Upgrading, so that MoveControlPlane undoes it.
func (u Updater) Abandon(ctx context.Context, reason string) error {
	attempt, err := u.Attempt()
	if err != nil || attempt.Phase != Upgrading {
		return err
	}
	attempt.HandOvers, attempt.HandedOver, attempt.Abandoned, attempt.Reason = handOverAttempts, false, true, reason
	return u.Update(ctx, attempt)
}

// HandingOver reports whether a hand-over is in progress. It is false in a boot that is stuck before the kubelet
// starts: no hand-over can continue then, and the user may need to apply another release, a config or a restore.
func (u Updater) HandingOver() bool {
	attempt, _ := u.Attempt() // An unreadable attempt is not in progress.
	_, err := os.Stat(filepath.Join(u.Root, paths.KubeletRan))
	return attempt.Phase == Upgrading && err == nil
}
