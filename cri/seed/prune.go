package seed

import (
	"errors"
	"fmt"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Prune removes the control plane's images that are not wanted. The user's images go by their age, in Import.
// It calls removeFromRuntime for each first. An image stays if that fails, so that the next Prune tries again.
func (l Layout) Prune(wanted []string, removeFromRuntime func(ref string) error) error {
	index, err := l.index()
	if err != nil {
		return err
	}
	var errs []error
	before := len(index.Manifests)
	index.Manifests = slices.DeleteFunc(index.Manifests, func(image v1.Descriptor) bool {
		if isUsers(image) || slices.Contains(wanted, entryName(image)) {
			return false
		}
		err := removeFromRuntime(entryName(image))
		if err != nil {
			errs = append(errs, fmt.Errorf("removing %s: %w", entryName(image), err))
		}
		return err == nil
	})
	if len(index.Manifests) < before {
		if err = l.writeIndex(index); err == nil {
			err = l.removeUnusedBlobs(index.Manifests)
		}
	}
	return errors.Join(append(errs, err)...)
}
