package rootfs

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/rootfs/internal/oci"
)

func TestMissingImagesAreNamedOnceAndTheControlPlanesArePresent(t *testing.T) {
	from := must(fullBuild(t, withApp(t, "v1.36.3-r1", "old")))
	assert.Equal(t, []MissingImage{}, from.MissingImages, "its JSON is a list, not null")
	images := append(testImages.All(), manifest.Controller, "example.com/new:1", "example.com/old:1", "other.test/etcd")
	slot := must(readSlot(t.Context(), from.File, from.Manifest, from.File))
	for key := range must(oci.SlotCatalog(slot)) {
		if strings.HasPrefix(key, "sha256:") {
			images = append(images, "r.test/pause@"+key)
		}
	}
	o := withApp(t, "v1.36.3-r2", "new")
	o.Images = append(o.Images, withApp(t, "v1.36.3-r1", "old").Images...)
	images = append(images, "example.com/lost", "example.com/lost:latest")
	o.Manifests = folderWith(t, "pod.yaml", "\n"+podUsing(images...))
	place := filepath.Join(o.Manifests, "pod.yaml:2")

	for name, build := range map[string]func(Options) (Result, error){
		"full": func(o Options) (Result, error) { return fullBuild(t, o) },
		"from": func(o Options) (Result, error) { return BuildFrom(t.Context(), from.File, o) },
	} {
		var log bytes.Buffer
		o.Log, o.RequireImages = &log, false
		got, err := build(o)
		require.NoError(t, err)
		assert.Equal(t, []MissingImage{
			{"other.test/etcd:latest", "Pod a", place}, {"example.com/lost:latest", "Pod a", place},
		}, got.MissingImages, name)
		assert.Equal(t, 2, strings.Count(log.String(), ":latest, for Pod a ("+place+")\n"), log.String())
		assert.Equal(t, 2, strings.Count(log.String(), "for Pod a"), log.String())

		o.RequireImages = true
		_, err = build(o)
		assert.ErrorContains(t, err, "example.com/lost:latest, for Pod a", name)
	}
}

func TestRequiredImageIsMissedBeforeAnyWork(t *testing.T) {
	cache := t.TempDir()
	t.Setenv("MONOK8S_CACHE", cache)
	_, err := Build(t.Context(), Options{
		Board: testBoard, Source: "..", Kube: "1.36", RequireImages: true,
		Manifests: folderWith(t, "pod.yaml", podUsing("example.com/lost:1")),
		// A build that went on would fail here, and not compile Kubernetes.
		Out: filepath.Join(folderWith(t, "file", ""), "file", "release"),
	})
	assert.ErrorContains(t, err, "--require-images: the release lacks these images")
	assert.Empty(t, must(os.ReadDir(cache)))
}
