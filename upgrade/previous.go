package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/version"
)

// Previous returns the release that was committed before the committed one, if
// the other slot still holds it.
func (u Updater) Previous() (image.Manifest, error) {
	state, err := u.Boot.Disk.State().Read()
	if err != nil {
		return image.Manifest{}, err
	}
	return u.previous(state)
}

func (u Updater) previous(state bootenv.State) (image.Manifest, error) {
	slot := state.Committed.Other()
	m, err := u.Boot.Disk.Manifest(slot)
	if err != nil {
		return m, fmt.Errorf("there is no release to go back to: %w", err)
	}
	if parseMemo(state.Memo).previous != idOf(m) {
		return m, fmt.Errorf("there is no release to go back to: nothing shows that %s in slot %s has ever run well here", m.Version, slot)
	}
	return m, nil
}

// StagePrevious makes the previous release the staged one of order, so that Begin
// can put it on trial like any other.
func (u Updater) StagePrevious(ctx context.Context, order Order) error {
	return u.withSpareSlot(ctx, func() error {
		previous, err := u.Previous()
		if err != nil {
			return err
		}
		if err := cmp.Or(fit(u.Boot.Manifest, previous, Order{AllowDowngrade: true}), u.fitsCluster(previous)); err != nil {
			return fmt.Errorf("can't go back to %s: %w", previous.Version, err)
		}
		return u.journal().Save(Attempt{Order: order.Key, ByHand: order.ByHand, Phase: Staged, Slot: u.Boot.Slot.Other(), Version: previous.Version})
	})
}

// WorthRescuing reports whether the previous release would be a better bet than
// a committed slot with some damage.
func (u Updater) WorthRescuing() bool {
	state, err := u.Boot.Disk.State().Read()
	if err == nil {
		_, err = u.previous(state)
	}
	failed := parseMemo(state.Memo).rescue != "" && state.Reason != bootenv.NoReason
	return err == nil && !failed
}

// RescueRunning is Rescue for a running system, where a flash may be under way.
func (u Updater) RescueRunning(ctx context.Context) error {
	return u.withSpareSlot(ctx, func() error {
		if err := u.Rescue(u.Boot.Slot); err != nil {
			return err
		}
		// The previous release may not know the memo. Without the journal it is a rescue all the same.
		_ = u.journal().Save(damaged(u.Boot.Slot, u.Boot.Manifest.Version))
		return nil
	})
}

func damaged(slot bootenv.Slot, v version.Version) Attempt {
	return Attempt{Phase: RolledBack, Slot: slot, Version: v, Reason: bootenv.ReasonBadSlot.Explain()}
}

// Rescue puts the previous release on trial in place of a damaged committed
// slot. It needs neither the data partition nor the slot.
func (u Updater) Rescue(slot bootenv.Slot) error {
	if err := scriptOff(u.Boot); err != nil {
		return err
	}
	return u.Boot.Disk.State().Update(func(state bootenv.State) (bootenv.State, error) {
		if state.Committed != slot || isGuess(state) {
			return state, errors.New("it is not the committed slot")
		}
		previous, err := u.previous(state)
		state = state.Arm(slot.Other())
		state.Memo = memo{previous: idOf(previous), rescue: idOf(previous)}.String()
		return state, err
	})
}
