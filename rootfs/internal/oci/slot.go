package oci

import (
	"fmt"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

const indexPath = paths.SlotImages + "/index.json"

// ControlPlaneLayout returns a layout with only the control plane's images of a slot, and the number of the user's
// images that it leaves out.
func ControlPlaneLayout(slot tree.Tree, arch string) (l *Layout, userImages int, err error) {
	entries, err := slotEntries(slot)
	if err != nil {
		return nil, 0, err
	}
	l = NewLayout(arch)
	for _, entry := range entries {
		ref := entry.Annotations[seed.RefAnnotation]
		if _, isUsers := entry.Annotations[seed.AgeAnnotation]; !isUsers {
			if err := l.copyImage(slot, entry); err != nil {
				return nil, 0, fmt.Errorf("image %s: %w", ref, err)
			}
		} else if ref != "" {
			userImages++
		}
	}
	return l, userImages, nil
}

func slotEntries(slot tree.Tree) ([]v1.Descriptor, error) {
	var index v1.IndexManifest
	err := decode(indexPath, slot[indexPath].Data, &index)
	return index.Manifests, err
}

func (l *Layout) copyImage(slot tree.Tree, entry v1.Descriptor) error {
	var manifest v1.Manifest
	if err := decode("its manifest", slot[blobPath(entry)].Data, &manifest); err != nil {
		return err
	}
	for _, d := range slices.Concat(manifest.Layers, []v1.Descriptor{manifest.Config, entry}) {
		name := blobPath(d)
		if _, spliced := slot[name+seed.SpliceSuffix]; spliced {
			name += seed.SpliceSuffix
		}
		node, ok := slot[name]
		if !ok {
			return fmt.Errorf("the slot lacks blob %s", d.Digest)
		}
		l.files[name] = node
	}
	l.images = append(l.images, entry)
	return nil
}
