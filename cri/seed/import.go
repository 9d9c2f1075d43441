package seed

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
)

// maxAge limits how many older sets of the user's images the data partition keeps. Pods still use the previous set
// during a trial, and a fallback needs it. The others allow for "kubectl rollout undo".
const maxAge = 3

// Import adds the images of the slot mounted at root. They take over the names of earlier images. Other images stay,
// because pods may still refer to them: the control plane's until Prune, and the user's up to maxAge. An image that
// can't be copied doesn't stop the others. Import writes nothing if all images are there.
func (l Layout) Import(ctx context.Context, root string) error {
	return l.importSome(ctx, root, true)
}

// ImportControlPlane is like Import, but skips the user's images. It is for a slot that is not running yet.
func (l Layout) ImportControlPlane(ctx context.Context, root string) error {
	return l.importSome(ctx, root, false)
}

func (l Layout) importSome(ctx context.Context, root string, withUsers bool) error {
	slot := Layout(filepath.Join(root, paths.SlotImages))
	index, err := slot.index()
	if err != nil {
		return err
	}
	var failures []error
	index.Manifests = slices.DeleteFunc(index.Manifests, func(image v1.Descriptor) bool {
		if isUsers(image) && !withUsers {
			return true
		}
		err := l.copyImage(ctx, slot, root, image)
		if err != nil {
			failures = append(failures, fmt.Errorf("copying %s: %w", entryName(image), err))
		}
		return err != nil
	})
	if err := ctx.Err(); err != nil {
		return err
	}
	index.Manifests = append(index.Manifests, l.imagesBeside(index.Manifests, withUsers)...)
	if err = l.writeIndex(index); err == nil {
		err = l.removeUnusedBlobs(index.Manifests)
	}
	return errors.Join(append(failures, err)...)
}

func (l Layout) copyImage(ctx context.Context, slot Layout, root string, image v1.Descriptor) error {
	blobs, err := slot.blobs(image)
	if err != nil {
		return err
	}
	for _, blob := range blobs {
		if err := l.copyBlob(ctx, slot, root, blob); err != nil {
			return err
		}
	}
	return nil
}

func (l Layout) copyBlob(ctx context.Context, slot Layout, root string, blob v1.Descriptor) error {
	path := l.blobPath(blob.Digest)
	if info, err := os.Stat(path); err == nil && info.Size() == blob.Size {
		return nil
	} else if err == nil {
		slog.Warn("repairing an image's blob, which was cut short", "file", path)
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

// imagesBeside returns the readable images that stay when incoming arrives.
func (l Layout) imagesBeside(incoming []v1.Descriptor, withUsers bool) (kept []v1.Descriptor) {
	index, err := l.index()
	if err != nil {
		return nil // There is no index yet, or it is damaged.
	}
	newSet := withUsers && !slices.Equal(newestSet(index.Manifests), newestSet(incoming))
	for _, old := range index.Manifests {
		age, _ := strconv.Atoi(old.Annotations[AgeAnnotation]) // The control plane's have none.
		if isUsers(old) && newSet {
			age++
			old.Annotations[AgeAnnotation] = strconv.Itoa(age)
		}
		// Keep the old image without its name, so that a fallback needs no space on a disk that the trial has filled.
		if next, ok := findImage(incoming, entryName(old)); ok && isUsers(old) && next.Digest != old.Digest {
			delete(old.Annotations, RefAnnotation)
		}
		_, replaced := findImage(slices.Concat(incoming, kept), entryName(old))
		if _, err := l.blobs(old); err == nil && !replaced && age <= maxAge {
			kept = append(kept, old)
		}
	}
	return kept
}

func isUsers(image v1.Descriptor) bool { return image.Annotations[AgeAnnotation] != "" }

// newestSet identifies the user's images of the slot that was imported last.
func newestSet(images []v1.Descriptor) (set []string) {
	for _, image := range images {
		if image.Annotations[AgeAnnotation] == "0" {
			set = append(set, entryName(image), image.Digest.String())
		}
	}
	return set
}

func findImage(images []v1.Descriptor, name string) (v1.Descriptor, bool) {
	for _, image := range images {
		if entryName(image) == name {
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

// removeUnusedBlobs also removes the partial files that a power cut has left.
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
