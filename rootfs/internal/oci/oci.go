// Package oci makes container images, reads those that a user saved, and lays
// them out in a slot as the seed registry reads them.
package oci

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// Layout collects images for one architecture.
type Layout struct {
	arch   string
	files  tree.Tree
	images []v1.Descriptor
}

// NewLayout returns a layout with no images.
func NewLayout(arch string) *Layout { return &Layout{arch: arch, files: tree.Tree{}} }

// Layer adds a layer. It is not compressed: a node would only spend time undoing that.
func (l *Layout) Layer(files tree.Tree) (v1.Descriptor, error) {
	blob, err := archive(files)
	if err != nil {
		return v1.Descriptor{}, err
	}
	return l.add(types.OCIUncompressedLayer, blob), nil
}

// SplicedLayer adds a layer in which the file called name is not stored: the seed registry reads it from inSlot.
func (l *Layout) SplicedLayer(files tree.Tree, name, inSlot string) (v1.Descriptor, error) {
	blob, err := archive(files)
	if err != nil {
		return v1.Descriptor{}, err
	}
	unread := bytes.NewReader(blob)
	for entries := tar.NewReader(unread); ; {
		header, err := entries.Next()
		if err != nil {
			return v1.Descriptor{}, fmt.Errorf("looking for %s in a layer: %w", name, err)
		}
		if "/"+header.Name != name {
			continue
		}
		start := int64(len(blob) - unread.Len())
		splice, err := json.Marshal(seed.Splice{Head: blob[:start], File: inSlot, Tail: blob[start+header.Size:]})
		layer := describe(types.OCIUncompressedLayer, blob)
		l.files[blobPath(layer)+seed.SpliceSuffix] = tree.File(splice)
		return layer, err
	}
}

// Image adds an image under its full reference.
func (l *Layout) Image(ref string, config v1.Config, layers ...v1.Descriptor) error {
	file := v1.ConfigFile{OS: "linux", Architecture: l.arch, Config: config, RootFS: v1.RootFS{Type: "layers"}}
	for _, layer := range layers {
		file.RootFS.DiffIDs = append(file.RootFS.DiffIDs, layer.Digest)
	}
	configBlob, err := json.Marshal(file)
	if err != nil {
		return err
	}
	manifest, err := json.Marshal(v1.Manifest{
		SchemaVersion: 2,
		MediaType:     types.OCIManifestSchema1,
		Config:        l.add(types.OCIConfigJSON, configBlob),
		Layers:        layers,
	})
	if err != nil {
		return err
	}
	image := l.add(types.OCIManifestSchema1, manifest)
	image.Annotations = map[string]string{seed.RefAnnotation: ref}
	l.images = append(l.images, image)
	return nil
}

// AddTo puts the layout in a slot.
func (l *Layout) AddTo(slot tree.Tree) error {
	index, err := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: l.images})
	if err != nil {
		return err
	}
	l.files[indexPath] = tree.File(index)
	l.files[paths.SlotImages+"/oci-layout"] = tree.File([]byte(`{"imageLayoutVersion":"1.0.0"}`))
	return slot.Merge(l.files)
}

func archive(files tree.Tree) ([]byte, error) {
	withFolders := tree.Tree{}
	if err := withFolders.Merge(files); err != nil {
		return nil, err
	}
	var blob bytes.Buffer
	err := withFolders.WriteTar(&blob)
	return blob.Bytes(), err
}

func (l *Layout) add(mediaType types.MediaType, blob []byte) v1.Descriptor {
	d := describe(mediaType, blob)
	l.files[blobPath(d)] = tree.File(blob)
	return d
}

func describe(mediaType types.MediaType, blob []byte) v1.Descriptor {
	digest := v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sha256.Sum256(blob))}
	return v1.Descriptor{MediaType: mediaType, Size: int64(len(blob)), Digest: digest}
}

func blobPath(d v1.Descriptor) string {
	return path.Join(paths.SlotImages, "blobs", d.Digest.Algorithm, d.Digest.Hex)
}
