// Package seed keeps the container images that a node needs with no network:
// it copies them from a slot to the data partition, and serves them from there
// as a read-only registry. Both places are OCI image layouts.
package seed

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// RefAnnotation holds an image's full reference in a layout's index. An entry
// without one is served by its digest alone. It may be a multi-platform index,
// whose manifest for this node is another entry.
const RefAnnotation = "org.opencontainers.image.ref.name"

// AgeAnnotation marks an entry as one of the user's images. It is "0" in a slot. On the data partition it counts the
// sets of such images that were imported after it.
const AgeAnnotation = "monok8s.io/age"

// SpliceSuffix ends the name of a file that holds a Splice.
const SpliceSuffix = ".splice"

// Splice replaces a blob in a slot, so that a binary which is also in a layer is stored once. The blob is Head, the
// content of the slot's File, and Tail.
type Splice struct {
	Head []byte `json:"head"`
	File string `json:"file"`
	Tail []byte `json:"tail"`
}

// Layout is the folder of an OCI image layout.
type Layout string

func (l Layout) indexPath() string { return filepath.Join(string(l), "index.json") }

func (l Layout) blobPath(digest v1.Hash) string {
	return filepath.Join(string(l), "blobs", digest.Algorithm, digest.Hex)
}

func (l Layout) index() (*v1.IndexManifest, error) {
	data, err := os.ReadFile(l.indexPath())
	if err != nil {
		return nil, err
	}
	index, err := v1.ParseIndexManifest(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", l.indexPath(), err)
	}
	return index, nil
}

// Refs returns the full reference of each image that has one.
func (l Layout) Refs() ([]string, error) {
	index, err := l.index()
	if err != nil {
		return nil, err
	}
	var refs []string
	for _, image := range index.Manifests {
		if ref := image.Annotations[RefAnnotation]; ref != "" {
			refs = append(refs, ref)
		}
	}
	return refs, nil
}

// entryName returns a name for an image that is unique within a layout.
func entryName(image v1.Descriptor) string {
	return cmp.Or(image.Annotations[RefAnnotation], image.Digest.String())
}

// ImageID returns the hex digest of an image's config, by which a runtime knows it.
func (l Layout) ImageID(ref string) (string, error) {
	manifest, err := l.manifestOf(ref)
	if err != nil {
		return "", err
	}
	return manifest.Config.Digest.Hex, nil
}

func (l Layout) manifestOf(ref string) (*v1.Manifest, error) {
	index, err := l.index()
	if err != nil {
		return nil, err
	}
	image, ok := findImage(index.Manifests, ref)
	if !ok {
		return nil, fmt.Errorf("%s has no image %s", l, ref)
	}
	return l.manifest(image)
}

// blobs lists all blobs of an image, including its manifest.
func (l Layout) blobs(image v1.Descriptor) ([]v1.Descriptor, error) {
	if image.MediaType.IsIndex() {
		return []v1.Descriptor{image}, nil
	}
	manifest, err := l.manifest(image)
	if err != nil {
		return nil, err
	}
	return append(manifest.Layers, manifest.Config, image), nil
}

func (l Layout) manifest(image v1.Descriptor) (*v1.Manifest, error) {
	data, err := os.ReadFile(l.blobPath(image.Digest))
	if err != nil {
		return nil, err
	}
	manifest, err := v1.ParseManifest(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("the manifest of %s: %w", entryName(image), err)
	}
	return manifest, nil
}

// writeBlob writes a blob to w, from its splice if it has one. A splice's file
// is looked for under root.
func (l Layout) writeBlob(w io.Writer, digest v1.Hash, root string) error {
	splice := Splice{File: l.blobPath(digest)}
	data, err := os.ReadFile(splice.File + SpliceSuffix)
	if err == nil {
		err = json.Unmarshal(data, &splice)
		splice.File = filepath.Join(root, splice.File)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f, err := os.Open(splice.File)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, io.MultiReader(bytes.NewReader(splice.Head), f, bytes.NewReader(splice.Tail)))
	return err
}
