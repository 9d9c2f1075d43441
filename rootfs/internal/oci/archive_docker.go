package oci

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"monok8s.io/monok8s/rootfs/internal/unpack"
)

const dockerList = "/manifest.json"

// dockerEntry gives an image's parts by their paths in the archive.
type dockerEntry struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// hexDigest is in the name of a config's file, whichever tool wrote it.
var hexDigest = regexp.MustCompile(`[0-9a-f]{64}`)

// dockerImages reads Docker's older format. It has no manifests, so each image gets a new one.
func (s imageArchive) dockerImages() (images []image, err error) {
	var entries []dockerEntry
	data, _ := s.files.Read(dockerList) // The caller checked that it exists.
	if err := decode("manifest.json", data, &entries); err != nil {
		return nil, fmt.Errorf(`it is not what "docker save" writes: %w`, err)
	}
	for _, entry := range entries {
		if len(entry.RepoTags) == 0 {
			return nil, fmt.Errorf("image %s: %w", entry.Config, errNoName)
		}
		found, err := s.assemble(entry)
		for _, name := range entry.RepoTags {
			if err == nil && strings.HasSuffix(name, ":i-was-a-digest") {
				err = errors.New("crane pulled it by digest, which this format loses; pull it with --format oci --annotate-ref")
			}
			if err == nil {
				found.ref, err = normalise(name)
			}
			if err != nil {
				return nil, fmt.Errorf("image %s: %w", name, err)
			}
			images = append(images, found)
		}
	}
	return images, nil
}

func (s imageArchive) assemble(entry dockerEntry) (image, error) {
	data, err := s.file(entry.Config)
	if err != nil {
		return image{}, err
	}
	found := image{config: newBlob(types.OCIConfigJSON, data)}
	if hex := hexDigest.FindString(path.Base(entry.Config)); hex != "" && hex != found.config.Digest.Hex {
		return image{}, damaged(entry.Config)
	}
	diffIDs, err := s.checkConfig(data, len(entry.Layers))
	if err != nil {
		return image{}, err
	}
	var layers []v1.Descriptor
	for i, name := range entry.Layers {
		layer, err := s.layer(name, diffIDs[i])
		if err != nil {
			return image{}, err
		}
		found.layers, layers = append(found.layers, layer), append(layers, layer.Descriptor)
	}
	manifest, err := json.Marshal(v1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: found.config.Descriptor, Layers: layers,
	})
	found.manifest = newBlob(types.OCIManifestSchema1, manifest)
	return found, err
}

// layer returns a layer's blob. A gzipped layer stays compressed, which saves room in the slot; every runtime reads
// gzip.
func (s imageArchive) layer(name string, diffID v1.Hash) (blob, error) {
	data, err := s.file(name)
	if err != nil {
		return blob{}, err
	}
	plain, err := unpack.Bytes(data)
	layer := newBlob(types.OCIUncompressedLayer, plain)
	if err != nil || layer.Digest != diffID {
		return blob{}, damaged("layer " + name)
	}
	if bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		layer = newBlob(types.OCILayer, data)
	}
	return layer, nil
}

func (s imageArchive) file(name string) ([]byte, error) {
	data, ok := s.files.Read(name)
	if !ok {
		return nil, fmt.Errorf("the archive lacks %s; save the image again", name)
	}
	return data, nil
}
