package oci

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// UserImages holds the user's images, with every blob checked.
type UserImages struct{ images []image }

// Empty reports whether there are none.
func (o UserImages) Empty() bool { return len(o.images) == 0 }

// ReadUserImages reads the images for linux/arch from archives in Docker's format or
// OCI's. The order of the archives doesn't matter.
func ReadUserImages(archives []string, arch string) (UserImages, error) {
	var all []image
	for _, path := range archives {
		images, err := readArchive(path, arch)
		if err != nil {
			return UserImages{}, fmt.Errorf("%s: %w", path, err)
		}
		for _, i := range images {
			i.source = path
			all = append(all, i)
		}
	}
	slices.SortFunc(all, func(a, b image) int {
		return cmp.Or(cmp.Compare(a.ref, b.ref), cmp.Compare(a.manifest.Digest.Hex, b.manifest.Digest.Hex))
	})
	for i := 1; i < len(all); i++ {
		// Two tools may pack one image differently. Its config stays the same.
		if a, b := all[i-1], all[i]; a.ref == b.ref && a.config.Digest != b.config.Digest {
			return UserImages{}, fmt.Errorf("%s and %s have different images named %s; "+
				"leave one out, or give it another tag", a.source, b.source, a.ref)
		}
	}
	return UserImages{all}, nil
}

// normalise returns a reference in the full form that the kubelet and the runtimes use.
func normalise(short string) (string, error) {
	ref, err := name.ParseReference(short)
	if err != nil {
		return "", fmt.Errorf("its name is not valid: %w", err)
	}
	if ref.Context().RegistryStr() == name.DefaultRegistry {
		return strings.TrimPrefix(ref.Name(), "index."), nil
	}
	return ref.Name(), nil
}

// AddUserImages adds the user's images, after the control plane's. Each manifest and index also gets an entry with no
// name, so that its digest can still be pulled after a later release moves the tag.
func (l *Layout) AddUserImages(user UserImages) error {
	var refs []string
	pins := map[v1.Hash]v1.Descriptor{}
	for _, i := range user.images {
		for _, b := range slices.Concat(i.layers, i.indexes, []blob{i.config, i.manifest}) {
			l.files[blobPath(b.Descriptor)] = tree.File(b.data)
		}
		for _, b := range slices.Concat(i.indexes, []blob{i.manifest}) {
			b.Annotations = map[string]string{seed.AgeAnnotation: "0"}
			pins[b.Digest] = b.Descriptor
		}
		if slices.Contains(refs, i.ref) {
			continue
		}
		if slices.ContainsFunc(l.images, func(d v1.Descriptor) bool { return d.Annotations[seed.RefAnnotation] == i.ref }) {
			return fmt.Errorf("%s: %s is the name of one of the control plane's images; "+
				"leave it out, or give it another name", i.source, i.ref)
		}
		entry := i.manifest.Descriptor
		entry.Annotations = map[string]string{seed.RefAnnotation: i.ref, seed.AgeAnnotation: "0"}
		refs, l.images = append(refs, i.ref), append(l.images, entry)
	}
	byDigest := func(a, b v1.Descriptor) int { return cmp.Compare(a.Digest.Hex, b.Digest.Hex) }
	l.images = append(l.images, slices.SortedFunc(maps.Values(pins), byDigest)...)
	return nil
}
