package seed

import (
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Prune removes the control plane's images that are not wanted, and returns
// their references. The user's images go by their age, in Import.
func (l Layout) Prune(wanted []string) (gone []string, err error) {
	index, err := l.index()
	if err != nil {
		return nil, err
	}
	index.Manifests = slices.DeleteFunc(index.Manifests, func(image v1.Descriptor) bool {
		if isUsers(image) || slices.Contains(wanted, entryName(image)) {
			return false
		}
		gone = append(gone, entryName(image))
		return true
	})
	if gone == nil {
		return nil, nil
	}
	if err := l.writeIndex(index); err != nil {
		return nil, err
	}
	return gone, l.removeUnusedBlobs(index.Manifests)
}
