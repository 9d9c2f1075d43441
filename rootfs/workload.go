package rootfs

import (
	"context"
	"fmt"
	"path"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/workload"
	"monok8s.io/monok8s/rootfs/internal/oci"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// userWorkload is the user's own manifests and images in a release.
type userWorkload struct {
	manifests workload.Set
	images    oci.UserImages
}

// readWorkload reads and checks the workload, so that a mistake shows before the long build.
func readWorkload(ctx context.Context, source workload.Source, imageTars []string, arch string) (userWorkload, error) {
	manifests, err := source.Load(ctx)
	if err != nil {
		return userWorkload{}, fmt.Errorf("--manifests: %w", err)
	}
	// An empty set would delete the last release's objects, and is more likely a wrong folder.
	if source.Path != "" && manifests.Len() == 0 {
		return userWorkload{}, fmt.Errorf("--manifests: %s has no objects in files named *.yaml, *.yml or *.json; "+
			"for a release without any, leave the flag out", source.Path)
	}
	w := userWorkload{manifests: manifests}
	if w.images, err = oci.ReadUserImages(imageTars, arch); err != nil {
		return w, fmt.Errorf("--images: %w", err)
	}
	return w, nil
}

// addTo adds the workload to a slot. The layout must already have the control plane's images.
func (w userWorkload) addTo(slot tree.Tree, layout *oci.Layout) error {
	if err := layout.AddUserImages(w.images); err != nil {
		return fmt.Errorf("--images: %w", err)
	}
	files := tree.Tree{}
	for name, text := range w.manifests.Files {
		files[path.Join(paths.SlotManifests, name)] = tree.Node{Mode: 0o600, Data: text} // It may hold a Secret.
	}
	return slot.Merge(files)
}
