package rootfs

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/internal/workload"
	"monok8s.io/monok8s/rootfs/internal/oci"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// MissingImage is an object's use of an image that the release lacks.
type MissingImage struct {
	// Image is the full reference, as a runtime expands it.
	Image  string `json:"image"`
	Object string `json:"object"`
	// Place is the object's file and line.
	Place string `json:"place"`
}

func (m MissingImage) String() string {
	return text.Printable(fmt.Sprintf("%s, for %s (%s)", m.Image, m.Object, m.Place))
}

func missingImages(uses []workload.ImageUse, has oci.Catalog) []MissingImage {
	missing := []MissingImage{}
	for _, use := range uses {
		ref, found := has.Find(use.Image)
		if m := (MissingImage{ref, use.Object, use.Place}); !found && !slices.Contains(missing, m) {
			missing = append(missing, m)
		}
	}
	return missing
}

// controlPlaneNames are the last parts of the repositories of the control plane's images. Their registry, tags and
// digests are known only once Kubernetes is compiled.
var controlPlaneNames = []string{
	"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "etcd", "coredns", "pause", "ctl",
}

func (m MissingImage) mayBeControlPlane() bool {
	name, _, _ := strings.Cut(path.Base(m.Image), ":")
	return slices.Contains(controlPlaneNames, strings.TrimSuffix(name, "@sha256"))
}

// checkImagesEarly reports the images that are sure to be missing before anything is built, and returns them.
func (b builder) checkImagesEarly() ([]MissingImage, error) {
	missing := missingImages(b.workload.manifests.Images(), b.workload.images.Catalog())
	missing = slices.DeleteFunc(missing, MissingImage.mayBeControlPlane)
	return missing, b.reportMissing(missing)
}

// checkImages returns all images that a finished slot lacks, and reports those that are not yet reported.
func (b builder) checkImages(slot tree.Tree, reported []MissingImage) ([]MissingImage, error) {
	uses := b.workload.manifests.Images()
	if len(uses) == 0 {
		return []MissingImage{}, nil // A slot without Kubernetes has no catalog.
	}
	catalog, err := oci.SlotCatalog(slot)
	if err != nil {
		return nil, err
	}
	missing := missingImages(uses, catalog)
	isReported := func(m MissingImage) bool { return slices.Contains(reported, m) }
	return missing, b.reportMissing(slices.DeleteFunc(slices.Clone(missing), isReported))
}

func (b builder) reportMissing(missing []MissingImage) error {
	if len(missing) == 0 {
		return nil
	}
	var list strings.Builder
	for _, m := range missing {
		fmt.Fprintf(&list, "\n  %s", m)
	}
	if b.RequireImages {
		return fmt.Errorf("--require-images: the release lacks these images; add them with --images:%s", &list)
	}
	fmt.Fprintf(b.Log, "Warning: the release lacks these images, so a node must pull them; --images adds them:%s\n",
		&list)
	return nil
}
