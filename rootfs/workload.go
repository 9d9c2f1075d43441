package rootfs

import (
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
func readWorkload(manifestsDir string, imageTars []string, arch string) (w userWorkload, err error) {
	if manifestsDir != "" {
		if w.manifests, err = workload.Read(manifestsDir); err != nil {
			return w, fmt.Errorf("--manifests: %w", err)
		}
		// An empty set would delete the last release's objects, and is more likely a wrong folder.
		if w.manifests.Len() == 0 {
			return w, fmt.Errorf("--manifests: %s has no objects in files named *.yaml, *.yml or *.json; "+
				"for a release without any, leave the flag out", manifestsDir)
		}
	}
	if w.images, err = oci.ReadUserImages(imageTars, arch); err != nil {
		return w, fmt.Errorf("--images: %w", err)
	}
	return w, nil
}

func (w userWorkload) empty() bool { return w.manifests.Len() == 0 && w.images.Empty() }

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
