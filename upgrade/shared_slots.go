package upgrade

import (
	"log/slog"
	"os"
	"path/filepath"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/upgrade/share"
)

func headFile(root string, slot bootenv.Slot) string {
	return filepath.Join(root, paths.ReleaseHead+"."+string(slot))
}

// saveHead saves the head of the file that a slot was written from. Without it, the node only has nothing to share.
func saveHead(root string, slot bootenv.Slot, head []byte) {
	if err := durable.WriteFile(headFile(root, slot), head, 0o600); err != nil {
		slog.Warn("upgrade: the neighbours can't copy this release", "cause", err)
	}
}

// SharedSlots returns the slots that the node's neighbours can copy.
func (u Updater) SharedSlots() (slots []share.Slot) {
	layout := u.Boot.Disk
	for _, slot := range []bootenv.Slot{u.Boot.Slot, u.Boot.Slot.Other()} {
		head, err := os.ReadFile(headFile(u.Root, slot))
		if err != nil {
			continue
		}
		release, err := image.NewUnpacked(head)
		if err != nil {
			continue
		}
		// A slot that is being written has no manifest, and a release that keeps no heads may have written another.
		if held, err := layout.Manifest(slot); err == nil && held.ID() == release.Manifest.ID() {
			path, offset := layout.Extent(layout.Slot(slot))
			slots = append(slots, share.Slot{Release: release, Path: path, Offset: offset})
		}
	}
	return slots
}
