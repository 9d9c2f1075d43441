package oci

import (
	"bytes"
	"fmt"
	"maps"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// ControlPlaneFiles returns the files in each of the control plane's images of a slot, by reference. It leaves out the
// spliced layers, whose programs are files of the slot.
func ControlPlaneFiles(slot tree.Tree, arch string) (map[string]tree.Tree, error) {
	l, _, err := ControlPlaneLayout(slot, arch)
	if err != nil {
		return nil, err
	}
	images := map[string]tree.Tree{}
	for _, entry := range l.images {
		ref := entry.Annotations[seed.RefAnnotation]
		if images[ref], err = l.storedFiles(entry); err != nil {
			return nil, fmt.Errorf("image %s: %w", ref, err)
		}
	}
	return images, nil
}

func (l *Layout) storedFiles(entry v1.Descriptor) (tree.Tree, error) {
	var manifest v1.Manifest
	if err := decode("its manifest", l.files[blobPath(entry)].Data, &manifest); err != nil {
		return nil, err
	}
	files := tree.Tree{}
	for _, d := range manifest.Layers {
		layer, err := tree.ReadTar(bytes.NewReader(l.files[blobPath(d)].Data))
		if err != nil {
			return nil, err
		}
		maps.Copy(files, layer)
	}
	return files, nil
}
