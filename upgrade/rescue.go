package upgrade

import (
	"errors"
	"fmt"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/boot"
)

// Rescuer finds the previous release, and switches to it when the committed slot is damaged. It uses only the boot
// state and the slots, so it works in the initramfs, before the data partition is mounted.
type Rescuer struct {
	Boot boot.Record
}

// Previous returns the release that was committed before the committed one, if
// the other slot still holds it.
func (r Rescuer) Previous() (manifest.Manifest, error) {
	state, err := r.Boot.Disk.State().Read()
	if err != nil {
		return manifest.Manifest{}, err
	}
	return r.previous(state)
}

func (r Rescuer) previous(state bootenv.State) (manifest.Manifest, error) {
	slot := state.Committed.Other()
	m, err := r.Boot.Disk.Manifest(slot)
	if err != nil {
		return m, fmt.Errorf("there is no release to go back to: %w", err)
	}
	if parseMemo(state.Memo).previous != idOf(m) {
		return m, fmt.Errorf("there is no release to go back to: %s in slot %s is not known to have worked on this node",
			m.Version, slot)
	}
	if err := checkQuotas(m, r.Boot.Disk); err != nil {
		return m, fmt.Errorf("can't go back to %s: %w", m.Version, err)
	}
	return m, nil
}

// WorthRescuing reports whether the previous release is more likely to work than a partly damaged committed slot.
func (r Rescuer) WorthRescuing() bool {
	state, err := r.Boot.Disk.State().Read()
	if err == nil {
		_, err = r.previous(state)
	}
	failed := parseMemo(state.Memo).rescue != "" && state.Reason != bootenv.NoReason
	return err == nil && !failed
}

// Rescue puts the previous release on trial in place of a damaged committed
// slot. It needs neither the data partition nor the slot.
func (r Rescuer) Rescue(slot bootenv.Slot) error {
	if err := checkBootScript(r.Boot); err != nil {
		return err
	}
	return r.Boot.Disk.State().Update(func(state bootenv.State) (bootenv.State, error) {
		if state.Committed != slot || isGuess(state) {
			return state, errors.New("it is not the committed slot")
		}
		previous, err := r.previous(state)
		state = state.Arm(slot.Other())
		state.Memo = memo{previous: idOf(previous), rescue: idOf(previous)}.String()
		return state, err
	})
}
