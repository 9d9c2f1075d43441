package bootenv

import (
	"fmt"
	"strings"
)

// Note is a problem that the boot script could not record in the boot state. The script passes it to the kernel as
// monok8s.note.
type Note string

// The notes.
const (
	NoSetexpr   Note = "no-setexpr"
	NoEnvImport Note = "no-env-import"
	NoBlockRead Note = "no-block-read"
	NoRunOrTest Note = "no-run-or-test"
	Unwritable  Note = "unwritable"
	LastResort  Note = "last-resort"
)

// Notes finds the script's notes in the kernel's command line.
func Notes(commandLine string) []Note {
	var notes []Note
	for _, arg := range strings.Fields(commandLine) {
		if note, ok := strings.CutPrefix(arg, "monok8s.note="); ok {
			notes = append(notes, Note(note))
		}
	}
	return notes
}

// UpgradesOff reports whether the script ignores the boot state on this board.
func (n Note) UpgradesOff() bool {
	return n == NoSetexpr || n == NoEnvImport || n == NoBlockRead || n == NoRunOrTest
}

// Explain describes the note for a user.
func (n Note) Explain() string {
	switch n {
	case NoSetexpr:
		return "upgrades are off: this board's U-Boot has no setexpr command"
	case NoEnvImport:
		return "upgrades are off: this board's U-Boot can't import and export the boot state"
	case NoBlockRead:
		return "upgrades are off: this board's U-Boot has no command to read the disk's blocks, such as mmc read"
	case NoRunOrTest:
		return "upgrades are off: this board's U-Boot lacks the run or the test command"
	case Unwritable:
		return "the boot loader could not write the boot state, so no trial can start"
	case LastResort:
		return "the kernel of the committed slot would not load, so the boot loader started the other slot"
	}
	return fmt.Sprintf("the boot script noted %q", string(n))
}

// KernelArg returns the last value of name in the kernel's command line.
func KernelArg(commandLine, name string) (value string) {
	for arg := range strings.FieldsSeq(commandLine) {
		if given, ok := strings.CutPrefix(arg, name+"="); ok {
			value = given
		}
	}
	return value
}
