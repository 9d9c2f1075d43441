package rootfs

import (
	"fmt"
	"strings"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// hiddenBy returns the mount point that would cover a file on a node, if there is one.
func hiddenBy(place string, node tree.Node) string {
	for _, mount := range mountPoints {
		if !node.Mode.IsDir() && strings.HasPrefix(place, mount+"/") {
			return mount
		}
	}
	return ""
}

// applyOverlay copies the overlay into the slot. It refuses files that would have no effect on a node.
func applyOverlay(slot, overlay tree.Tree) error {
	_, hasImages := slot[paths.SlotImages]
	for _, name := range overlay.Names() {
		node, place := overlay[name], slot.Place(name)
		if mount := hiddenBy(place, node); mount != "" {
			return fmt.Errorf("%s would be hidden, because a node mounts %s over the slot's; "+
				"put it elsewhere, such as /usr/local", name, mount)
		}
		if place == paths.Kube && hasImages {
			return fmt.Errorf("%s is also part of the control plane's images, and can't be replaced; "+
				"its links, such as /usr/bin/kubelet, can", name)
		}
		if place == paths.SBOM {
			return fmt.Errorf("%s is written by the build; give your own SBOM another name", name)
		}
		if err := slot.Put(name, node); err != nil {
			return err
		}
	}
	return nil
}

// applyOverlayCtl copies the overlay's ctl ahead of its other files, because the controller's image contains ctl.
func applyOverlayCtl(slot, overlay tree.Tree) {
	for _, name := range overlay.Names() {
		if slot.Place(name) == paths.Ctl {
			slot[paths.Ctl] = overlay[name]
		}
	}
}
