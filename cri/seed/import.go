package seed

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
)

// Import adds the images of the slot mounted at root. They replace images of
// the same names; the others stay, because pods may still refer to them. It
// writes nothing if they are all there.
func (l Layout) Import(ctx context.Context, root string) error {
	slot := Layout(filepath.Join(root, paths.SlotImages))
	index, err := slot.index()
	if err != nil {
		return err
	}
	for _, image := range index.Manifests {
		blobs, err := slot.blobs(image)
		if err != nil {
			return err
		}
		for _, blob := range blobs {
			if err := l.copyBlob(ctx, slot, root, blob); err != nil {
				return fmt.Errorf("copying %s: %w", image.Annotations[RefAnnotation], err)
			}
		}
	}
	index.Manifests = append(index.Manifests, l.imagesBeside(index.Manifests)...)
	if err := l.writeIndex(index); err != nil {
		return err
	}
	return l.removeUnusedBlobs(index.Manifests)
}

func (l Layout) copyBlob(ctx context.Context, slot Layout, root string, blob v1.Descriptor) error {
	path := l.blobPath(blob.Digest)
	if info, err := os.Stat(path); err == nil && info.Size() == blob.Size {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return durable.Write(path, 0o644, func(f *os.File) error {
		hash := sha256.New()
		if err := slot.writeBlob(io.MultiWriter(f, hash), blob.Digest, root); err != nil {
			return err
		}
		if got := hex.EncodeToString(hash.Sum(nil)); got != blob.Digest.Hex {
			return fmt.Errorf("blob %s is damaged: it hashes to %s", blob.Digest, got)
		}
		return nil
	})
}

// imagesBeside returns the readable images that none of incoming replaces.
func (l Layout) imagesBeside(incoming []v1.Descriptor) []v1.Descriptor {
	index, err := l.index()
	if err != nil {
		return nil // There is no index yet, or it is beyond use.
	}
	return slices.DeleteFunc(index.Manifests, func(old v1.Descriptor) bool {
		_, replaced := findImage(incoming, old.Annotations[RefAnnotation])
		_, err := l.blobs(old)
		return replaced || err != nil
	})
}

func findImage(images []v1.Descriptor, ref string) (v1.Descriptor, bool) {
	for _, image := range images {
		if image.Annotations[RefAnnotation] == ref {
			return image, true
		}
	}
	return v1.Descriptor{}, false
}

func (l Layout) writeIndex(index *v1.IndexManifest) error {
	marker := []byte(`{"imageLayoutVersion":"1.0.0"}`)
	if err := durable.WriteFile(filepath.Join(string(l), "oci-layout"), marker, 0o644); err != nil {
		return err
	}
	data, err := json.Marshal(index)
	if err != nil {
		return err
	}
	return durable.WriteFile(l.indexPath(), data, 0o644)
}

// removeUnusedBlobs also sweeps up the halves that a power cut left.
func (l Layout) removeUnusedBlobs(images []v1.Descriptor) error {
	used := map[string]bool{}
	for _, image := range images {
		blobs, err := l.blobs(image)
		if err != nil {
			return err
		}
		for _, blob := range blobs {
			used[l.blobPath(blob.Digest)] = true
		}
	}
	files, err := filepath.Glob(filepath.Join(string(l), "blobs", "*", "*"))
	if err != nil {
		return err
	}
	for _, file := range files {
		if used[file] {
			continue
		}
		if err := os.Remove(file); err != nil {
			return err
		}
	}
	return nil
}
