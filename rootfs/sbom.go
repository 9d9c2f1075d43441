package rootfs

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/mod/module"

	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/image/sbom"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/rootfs/internal/base"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

const imagesFlag = "--images"

// takeInventory returns the base's packages, and the licences of the modules that this build compiled. The sources of
// other Go programs, such as inBase, may not be on this machine.
func (b builder) takeInventory(
	ctx context.Context, pruned base.Pruned, inBase []sbom.Program,
) (*sbom.Inventory, error) {
	in := &sbom.Inventory{Unlisted: pruned.Unlisted}
	for _, p := range pruned.Packages {
		in.Packages = append(in.Packages, p.Component())
	}
	programs, err := goPrograms(pruned.Files, b.board.Arch)
	if err != nil {
		return nil, err
	}
	var compiled []module.Version
	for _, p := range programs {
		fromBase := slices.ContainsFunc(inBase, func(other sbom.Program) bool { return other.Place == p.Place })
		// The slot's ctl may be the overlay's. The one in the initramfs is always this build's.
		if !fromBase && p.Place != paths.Ctl {
			compiled = append(compiled, p.Modules...)
		}
	}
	in.Licenses, err = b.payload.Licenses(ctx, compiled)
	return in, err
}

// inheritInventory removes the SBOM from the slot of another release, and returns its inventory. It returns nil if that
// release has no SBOM.
func (b builder) inheritInventory(slot tree.Tree, original manifest.Manifest) (*sbom.Inventory, error) {
	data, _ := slot.Read(paths.SBOM)
	slot.Remove(paths.SBOM)
	if original.SBOM == nil {
		fmt.Fprintln(b.Log, "Warning: --from has no SBOM, so the new release has none; a build from a checkout has one")
		return nil, nil
	}
	document, err := sbom.Parse(data)
	if err != nil {
		return nil, err
	}
	in := document.Inventory()
	// The user's images are replaced.
	in.Unlisted = slices.DeleteFunc(in.Unlisted, func(flag string) bool { return flag == imagesFlag })
	return &in, nil
}

// addSBOM adds the SBOM to a slot that is otherwise finished, so that it lists the programs which are really there.
func (b builder) addSBOM(slot tree.Tree, m manifest.Manifest) error {
	if b.inventory == nil {
		return nil
	}
	in := *b.inventory
	if len(b.overlay) > 0 {
		in.Unlisted = append(in.Unlisted, "--overlay")
	}
	if !b.workload.images.Empty() {
		in.Unlisted = append(in.Unlisted, imagesFlag)
	}
	programs, err := goPrograms(slot, b.board.Arch)
	if err != nil {
		return err
	}
	data, err := in.Document(m, programs).Encode()
	if err != nil {
		return err
	}
	return slot.Put(paths.SBOM, tree.File(data))
}
