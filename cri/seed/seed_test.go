package seed

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
)

func describe(t *testing.T, content string) v1.Descriptor {
	digest, size, err := v1.SHA256(strings.NewReader(content))
	require.NoError(t, err)
	return v1.Descriptor{Digest: digest, Size: size}
}

// slotWith returns a slot with one image, whose layer is the slot's program in brackets.
func slotWith(t *testing.T, ref, program string) (root string) {
	root = t.TempDir()
	slot := Layout(filepath.Join(root, paths.SlotImages))
	write := func(path, content string) { require.NoError(t, durable.WriteFile(path, []byte(content), 0o644)) }
	encode := func(value any) string {
		data, err := json.Marshal(value)
		require.NoError(t, err)
		return string(data)
	}
	layer, config := describe(t, "["+program+"]"), describe(t, "{}")
	manifest := encode(v1.Manifest{SchemaVersion: 2, Config: config, Layers: []v1.Descriptor{layer}})
	image := describe(t, manifest)
	image.MediaType, image.Annotations = "application/vnd.oci.image.manifest.v1+json", map[string]string{RefAnnotation: ref}
	write(filepath.Join(root, "program"), program)
	write(slot.blobPath(layer.Digest)+SpliceSuffix, encode(Splice{Head: []byte("["), File: "/program", Tail: []byte("]")}))
	write(slot.blobPath(config.Digest), "{}")
	write(slot.blobPath(image.Digest), manifest)
	write(slot.indexPath(), encode(v1.IndexManifest{SchemaVersion: 2, Manifests: []v1.Descriptor{image}}))
	return root
}

func request(l Layout, method, path string) *http.Response {
	w := httptest.NewRecorder()
	l.ServeHTTP(w, httptest.NewRequest(method, path, nil))
	return w.Result()
}

func pullLayer(t *testing.T, l Layout, repository, tag string) string {
	reply := request(l, "GET", "/v2/"+repository+"/manifests/"+tag)
	require.Equal(t, http.StatusOK, reply.StatusCode)
	manifest, err := v1.ParseManifest(reply.Body)
	require.NoError(t, err)
	layer, err := io.ReadAll(request(l, "GET", "/v2/"+repository+"/blobs/"+manifest.Layers[0].Digest.String()).Body)
	require.NoError(t, err)
	return string(layer)
}

func TestImagesOutliveTheirSlotUntilReplaced(t *testing.T) {
	data := Layout(t.TempDir())
	for _, image := range [][2]string{{"example.com/app:1", "old"}, {"example.com/app:2", "two"},
		{"example.com/app:1", "new"}} {
		root := slotWith(t, image[0], image[1])
		require.NoError(t, data.Import(t.Context(), root))
		require.NoError(t, os.RemoveAll(root))
	}
	assert.Equal(t, "[new]", pullLayer(t, data, "example.com/app", "1"))
	assert.Equal(t, "[two]", pullLayer(t, data, "example.com/app", "2"))
	id, err := data.ImageID("example.com/app:1")
	require.NoError(t, err)
	assert.Equal(t, describe(t, "{}").Digest.Hex, id)
	assert.NoFileExists(t, data.blobPath(describe(t, "[old]").Digest))
}

func TestPruningAndAHandOverLeaveTheUsersImages(t *testing.T) {
	usersSlot := func(program string) string {
		root := slotWith(t, "example.com/app:1", program)
		slot := Layout(filepath.Join(root, paths.SlotImages))
		index, err := slot.index()
		require.NoError(t, err)
		index.Manifests[0].Annotations[AgeAnnotation] = "0"
		require.NoError(t, slot.writeIndex(index))
		return root
	}
	data := Layout(t.TempDir())
	for _, root := range []string{slotWith(t, "example.com/etcd:1", "one"),
		slotWith(t, "example.com/etcd:2", "two"), usersSlot("running")} {
		require.NoError(t, data.Import(t.Context(), root))
	}
	require.NoError(t, data.ImportControlPlane(t.Context(), usersSlot("staged")))
	var gone []string
	require.NoError(t, data.Prune([]string{"example.com/etcd:2"}, func(ref string) error {
		gone = append(gone, ref)
		return nil
	}))
	assert.Equal(t, []string{"example.com/etcd:1"}, gone)
	assert.NoFileExists(t, data.blobPath(describe(t, "[one]").Digest))
	assert.Equal(t, "[two]", pullLayer(t, data, "example.com/etcd", "2"))
	assert.Equal(t, "[running]", pullLayer(t, data, "example.com/app", "1"))
}

func TestAnImageThatTheRuntimeCouldNotRemoveIsPrunedAgain(t *testing.T) {
	data := Layout(t.TempDir())
	for _, ref := range []string{"example.com/etcd:1", "example.com/etcd:2"} {
		require.NoError(t, data.Import(t.Context(), slotWith(t, ref, ref)))
	}
	err := data.Prune(nil, func(ref string) error {
		if ref == "example.com/etcd:1" {
			return errors.New("it is in use")
		}
		return nil
	})
	require.ErrorContains(t, err, "removing example.com/etcd:1: it is in use")
	refs, err := data.Refs()
	require.NoError(t, err)
	assert.Equal(t, []string{"example.com/etcd:1"}, refs)
}

func TestDamagedLayerIsNotImported(t *testing.T) {
	data, root := Layout(t.TempDir()), slotWith(t, "example.com/app:1", "good")
	require.NoError(t, os.WriteFile(filepath.Join(root, "program"), []byte("evil"), 0o644))
	assert.ErrorContains(t, data.Import(t.Context(), root), "damaged")
	assert.Equal(t, http.StatusNotFound, request(data, "GET", "/v2/example.com/app/manifests/1").StatusCode)
}

func TestAnImageThatCannotBeCopiedLeavesTheOldOneServed(t *testing.T) {
	data, root := Layout(t.TempDir()), slotWith(t, "example.com/app:1", "next")
	require.NoError(t, data.Import(t.Context(), slotWith(t, "example.com/app:1", "old")))
	require.NoError(t, os.Remove(filepath.Join(root, "program")))
	assert.ErrorContains(t, data.Import(t.Context(), root), "copying example.com/app:1")
	assert.Equal(t, "[old]", pullLayer(t, data, "example.com/app", "1"))
}

func TestRegistryServesNothingElse(t *testing.T) {
	data := Layout(t.TempDir())
	require.NoError(t, data.Import(t.Context(), slotWith(t, "example.com/app:1", "one")))
	assert.Equal(t, http.StatusMethodNotAllowed, request(data, "PUT", "/v2/example.com/app/manifests/1").StatusCode)
	for _, path := range []string{"/v2/example.com/app/manifests/9", "/v2/example.com/app/blobs/sha256:..",
		"/index.json"} {
		assert.Equal(t, http.StatusNotFound, request(data, "GET", path).StatusCode, path)
	}
}
