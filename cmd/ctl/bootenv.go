package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/boot"
)

func init() { register("bootenv", newBootenvShow) }

// bootStateReport is what "bootenv show" prints. A slot without a complete release has no version.
type bootStateReport struct {
	Disk string `json:"disk"`
	bootenv.State
	ValidCopies int          `json:"validCopies"`
	Copies      int          `json:"copies"`
	Next        bootenv.Slot `json:"next"`
	SlotA       string       `json:"slotA"`
	SlotB       string       `json:"slotB"`
}

func newBootenvShow() *cobra.Command {
	cmd := &cobra.Command{Use: "show", Short: "Print the boot state, and which slot boots next", Args: cobra.NoArgs}
	path := cmd.Flags().String("disk", "", "device or disk image (default: the disk that this node booted from)")
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		layout, err := givenOrBootDisk(*path)
		if err != nil {
			return err
		}
		state, err := layout.State().Read()
		if errors.Is(err, bootenv.ErrNoState) {
			return fmt.Errorf("%s: %w; the next boot will guess a slot", layout.Path, err)
		} else if err != nil {
			return err
		}
		copies, err := layout.State().Copies()
		if err != nil {
			return err
		}
		versionIn := func(slot bootenv.Slot) string {
			if m, err := layout.Manifest(slot); err == nil {
				return m.Version.String()
			}
			return ""
		}
		next, _ := state.Next()
		report := bootStateReport{
			layout.Path, state, len(copies), len(layout.State().CopyOffsets()), next, versionIn(bootenv.A), versionIn(bootenv.B),
		}
		return out.print(cmd, report, report.writeText)
	}
	return cmd
}

func givenOrBootDisk(path string) (disk.Layout, error) {
	if path != "" {
		return disk.Read(path)
	}
	record, err := boot.Read()
	if err != nil {
		return disk.Layout{}, err
	}
	if record == nil {
		return disk.Layout{}, usagef("this machine didn't boot monok8s; name a device or disk image with --disk")
	}
	return record.Disk, nil
}

func (r bootStateReport) writeText(w io.Writer) {
	line := func(name, format string, args ...any) {
		fmt.Fprintf(w, "%-11s %s\n", name+":", fmt.Sprintf(format, args...))
	}
	line("Disk", "%s", r.Disk)
	line("Committed", "%s", r.Committed)
	if r.Trial == bootenv.NoSlot {
		line("Trial", "none")
	} else {
		line("Trial", "%s, %d of %d tries left", r.Trial, r.Tries, bootenv.Tries)
	}
	if r.Reason != bootenv.NoReason {
		line("Reason", "%s", r.Reason.Explain())
	}
	line("Next boot", "%s", r.Next)
	line("Slot A", "%s", cmp.Or(r.SlotA, "no release"))
	line("Slot B", "%s", cmp.Or(r.SlotB, "no release"))
	line("Sequence", "%d, with %d of %d copies valid", r.Sequence, r.ValidCopies, r.Copies)
}
