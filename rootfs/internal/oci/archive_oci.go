package oci

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"monok8s.io/monok8s/cri/seed"
)

const (
	// Docker and containerd put the name here, and only the tag in the standard annotation.
	nameAnnotation = "io.containerd.image.name"
	// subjectAnnotation marks a signature or an attestation of another entry.
	subjectAnnotation = "io.containerd.manifest.subject"
)

func decode(what string, data []byte, into any) error {
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s can't be read: %w", what, err)
	}
	return nil
}

// ociImages reads an OCI image layout.
func (s imageArchive) ociImages() (images []image, err error) {
	var index v1.IndexManifest
	data, _ := s.files.Read("/index.json") // decode reports a missing file.
	if err := decode("index.json", data, &index); err != nil {
		return nil, err
	}
	var foreign []string
	faults := map[string]error{}
	for _, entry := range index.Manifests {
		name := nameOf(entry)
		if name == "" {
			isAlias := slices.ContainsFunc(index.Manifests, func(d v1.Descriptor) bool {
				return d.Digest == entry.Digest && nameOf(d) != ""
			})
			if isAlias || entry.Annotations[subjectAnnotation] != "" {
				continue
			}
			return nil, fmt.Errorf("image %s: %w", entry.Digest, errNoName)
		}
		found, err := s.resolve(entry)
		if err == nil {
			found.ref, err = normalise(name)
		}
		if _, pin, pinned := strings.Cut(found.ref, "@"); err == nil && pinned && !found.has(pin) {
			err = errors.New("the archive lacks the manifest with that digest; save it by a tag")
		}
		switch {
		case errors.Is(err, errPlatform):
			foreign, faults[name] = append(foreign, name), err
		case err != nil:
			return nil, fmt.Errorf("image %s: %w", name, err)
		default:
			images = append(images, found)
		}
	}
	// A layout may list one name once for each platform.
	for _, name := range foreign {
		ref, _ := normalise(name) // A bad name matches no image.
		if !slices.ContainsFunc(images, func(i image) bool { return i.ref == ref }) {
			return nil, fmt.Errorf("image %s: %w", name, faults[name])
		}
	}
	return images, nil
}

// nameOf returns "" for an entry that has only a tag, or only an ID.
func nameOf(entry v1.Descriptor) string {
	standard := entry.Annotations[seed.RefAnnotation]
	if !strings.ContainsAny(standard, "/:") {
		standard = ""
	}
	name := cmp.Or(entry.Annotations[nameAnnotation], standard)
	if _, err := v1.NewHash(name); err == nil {
		return ""
	}
	return name
}

func (i image) has(digest string) bool {
	return i.manifest.Digest.String() == digest ||
		slices.ContainsFunc(i.indexes, func(b blob) bool { return b.Digest.String() == digest })
}

// resolve follows a descriptor to the image for the board.
func (s imageArchive) resolve(d v1.Descriptor) (found image, err error) {
	top, err := s.blob(d)
	if err != nil {
		return image{}, err
	}
	if d.MediaType.IsIndex() {
		found, err = s.choose(top)
		found.indexes = append(found.indexes, top)
		return found, err
	}
	if !d.MediaType.IsImage() {
		return image{}, fmt.Errorf("it is of type %q, not a container image", d.MediaType)
	}
	var manifest v1.Manifest
	if err := decode("its manifest", top.data, &manifest); err != nil {
		return image{}, err
	}
	found.manifest = top
	if found.config, err = s.blob(manifest.Config); err != nil {
		return image{}, err
	}
	if _, err := s.checkConfig(found.config.data, len(manifest.Layers)); err != nil {
		return image{}, err
	}
	for _, d := range manifest.Layers {
		layer, err := s.blob(d)
		if err != nil {
			return image{}, err
		}
		found.layers = append(found.layers, layer)
	}
	return found, nil
}

// choose takes the board's entry of a multi-platform index.
func (s imageArchive) choose(list blob) (image, error) {
	var index v1.IndexManifest
	if err := decode("its index", list.data, &index); err != nil {
		return image{}, err
	}
	var others []string
	for _, entry := range index.Manifests {
		// The index lists every platform, but the archive holds only those that were pulled.
		if _, present := s.files[savedPath(entry)]; !present {
			continue
		}
		p := entry.Platform
		// Higher variants need a newer processor than a board may have.
		if p == nil || p.OS == "linux" && p.Architecture == s.arch &&
			slices.Contains([]string{"", "v1", "v8", "v8.0"}, p.Variant) {
			if found, err := s.resolve(entry); !errors.Is(err, errPlatform) {
				return found, err
			}
		}
		if p != nil && p.OS != "unknown" { // Those are attestations.
			others = append(others, p.String())
		}
	}
	return image{}, s.wrongPlatform(cmp.Or(strings.Join(others, ", "), "no usable platform"))
}

func savedPath(d v1.Descriptor) string { return "/blobs/" + d.Digest.Algorithm + "/" + d.Digest.Hex }

func (s imageArchive) blob(d v1.Descriptor) (blob, error) {
	data, ok := s.files.Read(savedPath(d))
	if !ok {
		return blob{}, fmt.Errorf("the archive lacks blob %s; "+
			"pull the image with --platform linux/%s, and save it again", d.Digest, s.arch)
	}
	if d.Digest.Algorithm != "sha256" {
		return blob{}, fmt.Errorf("blob %s: only sha256 digests are supported", d.Digest)
	}
	b := newBlob(d.MediaType, data)
	if b.Digest != d.Digest || b.Size != d.Size {
		return blob{}, damaged("blob " + d.Digest.String())
	}
	return b, nil
}
