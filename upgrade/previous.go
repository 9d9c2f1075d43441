package upgrade

import (
	"cmp"
	"context"
	"fmt"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/version"
)

// StagePrevious records the previous release as staged for order, so that Begin can put it on trial like any other.
func (u Updater) StagePrevious(ctx context.Context, order Order) error {
	return u.withUnusedSlot(ctx, func() error {
		previous, err := Rescuer{u.Boot}.Previous()
		if err != nil {
			return err
		}
		err = cmp.Or(checkCompatible(u.Boot.Manifest, previous, Order{AllowDowngrade: true}),
			checkClusterFormat(previous, u.ReadCluster()))
		if err != nil {
			return fmt.Errorf("can't go back to %s: %w", previous.Version, err)
		}
		return u.journal().Save(Attempt{
			Order: order.Key, ByHand: order.ByHand, Phase: Staged, Slot: u.Boot.Slot.Other(), Version: previous.Version,
		})
	})
}

// RescueRunning is like Rescue, but takes the slot lock, because a running system may be flashing a release.
func (u Updater) RescueRunning(ctx context.Context) error {
	return u.withUnusedSlot(ctx, func() error {
		if err := (Rescuer{u.Boot}).Rescue(u.Boot.Slot); err != nil {
			return err
		}
		// Record it here, because the previous release may not know the memo. The rescue also works without the
		// journal.
		_ = u.journal().Save(damaged(u.Boot.Slot, u.Boot.Manifest.Version))
		return nil
	})
}

func damaged(slot bootenv.Slot, v version.Version) Attempt {
	return Attempt{Phase: RolledBack, Slot: slot, Version: v, Reason: bootenv.ReasonBadSlot.Explain()}
}
