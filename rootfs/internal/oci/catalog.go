package oci

import (
	"strings"

	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// Catalog holds the full references and the digests by which the seed registry serves a set of images.
type Catalog map[string]bool

// Catalog returns the catalog of the user's images.
func (o UserImages) Catalog() Catalog {
	c := Catalog{}
	for _, i := range o.images {
		c[i.ref], c[i.manifest.Digest.String()] = true, true
		for _, index := range i.indexes {
			c[index.Digest.String()] = true
		}
	}
	return c
}

// SlotCatalog returns the catalog of all images in a slot.
func SlotCatalog(slot tree.Tree) (Catalog, error) {
	entries, err := slotEntries(slot)
	c := Catalog{}
	for _, entry := range entries {
		c[entry.Digest.String()] = true
		if ref := entry.Annotations[seed.RefAnnotation]; ref != "" {
			c[ref] = true
		}
	}
	return c, err
}

// Find returns the full form of an image's name in a pod, and whether the catalog has that image. If the name has a
// digest, only the digest counts. A name that is not valid is returned as it is.
func (c Catalog) Find(name string) (ref string, found bool) {
	ref, err := normalise(name)
	if err != nil {
		return name, false
	}
	if _, digest, pinned := strings.Cut(ref, "@"); pinned {
		return ref, c[digest]
	}
	return ref, c[ref]
}
