package oci

import (
	"errors"
	"fmt"
	"os"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"monok8s.io/monok8s/rootfs/internal/tree"
)

// blob is content that is known to match its descriptor.
type blob struct {
	v1.Descriptor
	data []byte
}

func newBlob(mediaType types.MediaType, data []byte) blob {
	return blob{describe(mediaType, data), data}
}

// image is one platform's image from a user's archive.
type image struct {
	ref, source      string
	manifest, config blob
	layers           []blob
	// indexes are the indexes that point to the manifest. A pod may pin their digests.
	indexes []blob
}

// imageArchive is the content of an archive, and the architecture wanted from it.
type imageArchive struct {
	files tree.Tree
	arch  string
}

// errPlatform is the error for a valid image of another platform.
var errPlatform = errors.New("it is for another platform")

var errNoName = errors.New("it has no name, so no pod could ask for it; save it by name, " +
	"as in docker save example.com/app:1, or give skopeo a target such as oci-archive:app.tar:example.com/app:1")

func readArchive(path, arch string) (images []image, err error) {
	files, err := readFiles(path)
	if err != nil {
		return nil, err
	}
	s := imageArchive{files, arch}
	// Docker and containerd write both lists. Only the OCI one has the original manifests.
	if _, ok := files["/oci-layout"]; ok {
		images, err = s.ociImages()
	}
	if _, ok := files[dockerList]; ok && err == nil && len(images) == 0 {
		images, err = s.dockerImages()
	}
	if err != nil || len(images) > 0 {
		return images, err
	}
	exists := func(name string) bool { _, ok := files[name]; return ok }
	if slices.ContainsFunc([]string{"/oci-layout", dockerList}, exists) {
		return nil, errors.New("it lists no images")
	}
	return nil, errors.New(`it has neither manifest.json nor oci-layout, so it holds files and no image; ` +
		`use "docker save", not "docker export"`)
}

func readFiles(path string) (tree.Tree, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return tree.ReadDir(path)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	files, err := tree.ReadArchive(data)
	if err == nil && len(files) == 0 {
		err = errors.New("it is empty")
	}
	if err != nil {
		return nil, fmt.Errorf("it is not a whole tar archive, plain or under gzip, xz or zstd: %w", err)
	}
	return files, nil
}

// checkConfig returns the digests of the layers' uncompressed forms.
func (s imageArchive) checkConfig(data []byte, layers int) ([]v1.Hash, error) {
	var config struct {
		v1.Platform
		RootFS v1.RootFS `json:"rootfs"`
	}
	if err := decode("its config", data, &config); err != nil {
		return nil, err
	}
	if config.Architecture == "" {
		return nil, errors.New("its config names no architecture, so it is not a container image")
	}
	if config.OS != "linux" || config.Architecture != s.arch {
		return nil, s.wrongPlatform(config.String())
	}
	if len(config.RootFS.DiffIDs) != layers {
		return nil, fmt.Errorf("it is damaged: it has %d layers, and its config lists %d", layers, len(config.RootFS.DiffIDs))
	}
	return config.RootFS.DiffIDs, nil
}

func (s imageArchive) wrongPlatform(has string) error {
	return fmt.Errorf("%w: the archive has %s, and the board needs linux/%s; pull or build it with --platform linux/%[3]s",
		errPlatform, has, s.arch)
}

func damaged(what string) error {
	return fmt.Errorf("%s is damaged: it doesn't match its digest; save the image again", what)
}
