// Package bootenv owns the choice of slot: the boot state, its copies on the disk, and the scripts with which U-Boot
// and GRUB act on them.
//
// The script that an install wrote stays on the disk for good, so the stored form can't change.
package bootenv

import (
	"fmt"

	"monok8s.io/monok8s/bootenv/board"
)

// The versions of the stored boot state: Format for U-Boot, and GRUBFormat for GRUB.
const (
	Format     = 1
	GRUBFormat = 2
)

// FormatOf returns the version of the boot state on a board's disk.
func FormatOf(b board.Board) int {
	if b.Loader == board.LoaderGRUB {
		return GRUBFormat
	}
	return Format
}

// Tries is how many boots a trial gets.
const Tries = 3

// Slot names one of the two places for a release.
type Slot string

// The slots.
const (
	NoSlot Slot = ""
	A      Slot = "A"
	B      Slot = "B"
)

// Other returns B for A and A for B.
func (s Slot) Other() Slot {
	switch s {
	case A:
		return B
	case B:
		return A
	}
	return NoSlot
}

// Reason is a short code for why a trial ended, or why the state is in doubt.
// Codes from a newer release are kept as they are.
type Reason string

// The reasons. The boot script sets ReasonKernelLoad and ReasonGuessed.
const (
	NoReason         Reason = ""
	ReasonKernelLoad Reason = "kernel-load"
	ReasonUnhealthy  Reason = "unhealthy"
	ReasonNoData     Reason = "no-data"
	ReasonBadSlot    Reason = "bad-slot"
	ReasonGuessed    Reason = "guessed"
	ReasonSetUp      Reason = "set-up"
	ReasonWatchdog   Reason = "watchdog"
	ReasonCancelled  Reason = "cancelled"
)

// Explain describes the reason for a user. A trial that ended with NoReason ran out of tries.
func (r Reason) Explain() string {
	switch r {
	case NoReason:
		return "it used all its tries without becoming healthy: a crash, a hang or a power cut each time"
	case ReasonKernelLoad:
		return "the boot loader could not load or start its kernel"
	case ReasonUnhealthy:
		return "it did not become healthy in time"
	case ReasonNoData:
		return "it could not mount the data partition"
	case ReasonBadSlot:
		return "its slot is damaged"
	case ReasonSetUp:
		return "its init could not set the system up"
	case ReasonWatchdog:
		return "it hung, and the watchdog reset the board"
	case ReasonCancelled:
		return "its trial was ended by hand"
	case ReasonGuessed:
		return "no copy of the boot state was valid, so the boot script guessed a slot"
	}
	return fmt.Sprintf("it gave the reason %q", string(r))
}

// State decides which slot boots. The zero State stands for no valid state.
type State struct {
	// Sequence increases with each write. The copy with the higher number is the newer one.
	Sequence  uint64 `json:"sequence"`
	Committed Slot   `json:"committed"`
	Trial     Slot   `json:"trial"`
	// Tries is how many more times Trial will boot. It is 0 during the last one.
	Tries  int    `json:"tries"`
	Reason Reason `json:"reason"`
	// Memo is a short string that a release can read back without the data partition. The boot script and the methods
	// of State never change it.
	Memo string `json:"memo,omitempty"`
}

// Next returns the slot to boot and the state to save first, as the boot script
// does. The try is spent before the kernel runs, because a kernel that hangs
// gets no chance to spend it.
func (s State) Next() (Slot, State) {
	switch {
	case s.Committed == NoSlot:
		return A, s.guess(A)
	case s.Reason == ReasonGuessed:
		// A slot that boots successfully clears ReasonGuessed, so the last guess must have failed.
		return s.Committed.Other(), s.guess(s.Committed.Other())
	case s.Trial == NoSlot || s.Tries == 0:
		return s.Committed, s
	}
	s.Tries--
	return s.Trial, s
}

func (s State) guess(slot Slot) State {
	s = s.Clear()
	s.Committed, s.Reason = slot, ReasonGuessed
	return s
}

// Arm puts a slot on trial. It must not be the committed one.
func (s State) Arm(slot Slot) State {
	s.Trial, s.Tries, s.Reason = slot, Tries, NoReason
	return s
}

// Commit makes the slot on trial the committed one. With no trial, it confirms a guessed slot.
func (s State) Commit() State {
	if s.Trial != NoSlot {
		s.Committed = s.Trial
	}
	return s.Clear()
}

// Fail ends the trial. It leaves Trial set, so that the committed slot can report which slot failed and why.
func (s State) Fail(reason Reason) State {
	s.Tries, s.Reason = 0, reason
	return s
}

// Clear removes the trial and the reason.
func (s State) Clear() State {
	s.Trial, s.Tries, s.Reason = NoSlot, 0, NoReason
	return s
}
