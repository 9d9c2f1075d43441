package oci

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

const app = "example.com/app:1"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func encode(value any) tree.Node { return tree.File(must(json.Marshal(value))) }

func zipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must(w.Write(data))
	must(0, w.Close())
	return out.Bytes()
}

func configOf(arch, layer string) []byte {
	return fmt.Appendf(nil, `{"os":"linux","architecture":%q,"rootfs":{"type":"layers","diff_ids":[%q]}}`,
		arch, describe("", []byte(layer)).Digest)
}

// dockerSave has one image. As in Docker's own, a layer may be a link to another.
func dockerSave(arch, layer string, tags ...string) tree.Tree {
	config := describe("", configOf(arch, layer)).Digest.Hex + ".json"
	return tree.Tree{
		"/" + config: tree.File(configOf(arch, layer)), "/a/layer.tar": tree.File([]byte(layer)),
		"/b/layer.tar": tree.Link("../a/layer.tar"),
		dockerList:     encode([]dockerEntry{{config, tags, []string{"b/layer.tar"}}}),
	}
}

// layoutFiles builds an OCI layout. Its JSON is indented, so that it can't be made again from its parsed form.
type layoutFiles tree.Tree

func (l layoutFiles) add(mediaType types.MediaType, data []byte) v1.Descriptor {
	d := describe(mediaType, data)
	l[savedPath(d)] = tree.File(data)
	return d
}

func (l layoutFiles) image(arch, layer string) v1.Descriptor {
	d := l.add(types.DockerManifestSchema2, must(json.MarshalIndent(v1.Manifest{
		SchemaVersion: 2, Config: l.add(types.DockerConfigJSON, configOf(arch, layer)),
		Layers: []v1.Descriptor{l.add(types.DockerLayer, []byte(layer))},
	}, "", "   ")))
	d.Platform = &v1.Platform{OS: "linux", Architecture: arch}
	return d
}

func (l layoutFiles) index(entries ...v1.Descriptor) v1.Descriptor {
	return l.add(types.OCIImageIndex, must(json.MarshalIndent(v1.IndexManifest{SchemaVersion: 2, Manifests: entries}, "", "   ")))
}

func (l layoutFiles) listing(entries ...v1.Descriptor) tree.Tree {
	l["/oci-layout"], l["/index.json"] = tree.File(nil), encode(v1.IndexManifest{SchemaVersion: 2, Manifests: entries})
	return tree.Tree(l)
}

func named(d v1.Descriptor, ref string) v1.Descriptor {
	d.Annotations = map[string]string{seed.RefAnnotation: ref}
	return d
}

func ociSave(arch, layer, ref string) tree.Tree {
	l := layoutFiles{}
	return l.listing(named(l.image(arch, layer), ref))
}

func fileWith(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "images.tar")
	require.NoError(t, os.WriteFile(path, data, 0o644))
	return path
}

func tarOf(t *testing.T, files tree.Tree) string { return fileWith(t, must(archive(files))) }

func slotOf(archives ...string) (tree.Tree, error) {
	user, err := ReadUserImages(archives, "arm64")
	if err != nil {
		return nil, err
	}
	slot, layout := tree.Tree{}, NewLayout("arm64")
	must(0, layout.Image("example.com/pause:3", v1.Config{}))
	if err := layout.AddUserImages(user); err != nil {
		return nil, err
	}
	return slot, layout.AddTo(slot)
}

// boot imports a release with those archives, as a node does.
func boot(t *testing.T, data seed.Layout, archives ...string) {
	root := t.TempDir()
	for path, node := range must(slotOf(archives...)) {
		if node.Mode.IsRegular() {
			require.NoError(t, os.MkdirAll(filepath.Dir(root+path), 0o755))
			require.NoError(t, os.WriteFile(root+path, node.Data, 0o644))
		}
	}
	require.NoError(t, data.Import(t.Context(), root))
}

// pull returns an image's only layer, or "" if a part of the image is not served.
func pull(t *testing.T, data seed.Layout, repository, version string) string {
	get := func(path string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		data.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/v2/"+repository+path, nil))
		return w
	}
	reply := get("/manifests/" + version)
	if reply.Code != http.StatusOK {
		return ""
	}
	if strings.HasPrefix(version, "sha256:") {
		assert.Equal(t, version, describe("", reply.Body.Bytes()).Digest.String())
	}
	if types.MediaType(reply.Header().Get("Content-Type")).IsIndex() {
		entries := must(v1.ParseIndexManifest(reply.Body)).Manifests
		return pull(t, data, repository, entries[len(entries)-1].Digest.String())
	}
	manifest := must(v1.ParseManifest(reply.Body))
	layer := get("/blobs/" + manifest.Layers[0].Digest.String())
	if layer.Code != http.StatusOK || get("/blobs/"+manifest.Config.Digest.String()).Code != http.StatusOK {
		return ""
	}
	return layer.Body.String()
}

func TestEachToolsArchiveIsServed(t *testing.T) {
	crane := dockerSave("arm64", "one", app)
	crane["/a/layer.tar"] = tree.File(zipped([]byte("one")))
	// containerd lists the exporting machine's platform in manifest.json.
	ctr, perPlatform := layoutFiles(dockerSave("amd64", "other", app)), layoutFiles{}
	entry := ctr.index(ctr.image("amd64", "other"), ctr.image("arm64", "one"))
	entry.Annotations = map[string]string{nameAnnotation: app, seed.RefAnnotation: "1"}
	attestation := ctr.image("unknown", "statement")
	attestation.Annotations = map[string]string{subjectAnnotation: entry.Digest.String()}
	for tool, c := range map[string]struct{ archive, layer string }{
		"docker":       {tarOf(t, dockerSave("arm64", "one", "example.com/alias", app)), "one"},
		"docker, gzip": {fileWith(t, zipped(must(archive(dockerSave("arm64", "one", app))))), "one"},
		"crane":        {tarOf(t, crane), string(zipped([]byte("one")))},
		"podman":       {tarOf(t, ociSave("arm64", "one", app)), "one"},
		"ctr":          {tarOf(t, ctr.listing(entry, attestation)), "one"},
		"per platform": {
			tarOf(t, perPlatform.listing(named(perPlatform.image("amd64", "other"), app),
				named(perPlatform.image("arm64", "one"), app))), "one",
		},
	} {
		data := seed.Layout(t.TempDir())
		boot(t, data, c.archive)
		assert.Equal(t, c.layer, pull(t, data, "example.com/app", "1"), tool)
		assert.Equal(t, describe("", configOf("arm64", "one")).Digest.Hex, must(data.ImageID(app)), tool)
	}
}

func TestNamesAreSpeltOutAsARuntimeDoes(t *testing.T) {
	hub := strings.TrimPrefix(name.DefaultRegistry, "index.")
	for short, full := range map[string]string{
		"app": hub + "/library/app:latest", "me/app:1": hub + "/me/app:1", hub + "/app:1": hub + "/library/app:1",
		name.DefaultRegistry + "/library/app:1": hub + "/library/app:1", "localhost/app": "localhost/app:latest",
		"example.com:5000/a/b": "example.com:5000/a/b:latest", "index.example.com/app:1": "index.example.com/app:1",
	} {
		assert.Equal(t, full, must(normalise(short)))
	}
	data := seed.Layout(t.TempDir())
	boot(t, data, tarOf(t, dockerSave("arm64", "one", "example.com:5000/my_app")))
	assert.Equal(t, []string{"example.com/pause:3", "example.com:5000/my_app:latest"}, must(data.Refs()))
	assert.Equal(t, "one", pull(t, data, "example.com:5000/my_app", "latest"))
	assert.Equal(t, "one", pull(t, data, "example.com_5000/my_app", "latest"))
}

func TestPinnedDigestsOutlastTheirTagForThreeSets(t *testing.T) {
	l, data := layoutFiles{}, seed.Layout(t.TempDir())
	manifest := l.image("arm64", "first")
	index := l.index(l.image("amd64", "other"), manifest)
	boot(t, data, tarOf(t, l.listing(named(index, app), named(index, "example.com/old:1"))))
	served := func() []string {
		return []string{
			pull(t, data, "example.com/app", index.Digest.String()),
			pull(t, data, "example.com/app", manifest.Digest.String()),
			pull(t, data, "example.com/old", "1"),
		}
	}
	for _, layer := range []string{"second", "second", "third", "fourth", "fourth", "fifth"} {
		assert.Equal(t, []string{"first", "first", "first"}, served(), "before "+layer)
		boot(t, data, tarOf(t, ociSave("arm64", layer, app)))
		assert.Equal(t, layer, pull(t, data, "example.com/app", "1"))
	}
	assert.Equal(t, []string{"", "", ""}, served())
	assert.NoFileExists(t, string(data)+savedPath(describe("", []byte("first"))))

	boot(t, data, tarOf(t, tree.Tree(l))) // A fallback.
	assert.Equal(t, []string{"first", "first", "first"}, served())
}

func TestOrderAndRepeatsOfArchivesDontChangeTheSlot(t *testing.T) {
	a, b := tarOf(t, dockerSave("arm64", "one", app)), tarOf(t, ociSave("arm64", "one", app))
	c := tarOf(t, ociSave("arm64", "two", "example.com/b:1"))
	assert.Equal(t, must(slotOf(a, b, c)), must(slotOf(c, b, a, c)))
}

func TestBadArchivesAreRefusedWithTheCause(t *testing.T) {
	with := func(files tree.Tree, path, content string) string {
		files[path] = tree.File([]byte(content))
		return tarOf(t, files)
	}
	sparse, absent := layoutFiles{}, layoutFiles{}.image("arm64", "one")
	layer := savedPath(describe("", []byte("one")))
	lacking := ociSave("arm64", "one", app)
	delete(lacking, layer)
	whole := must(archive(dockerSave("arm64", "one", app)))
	for cause, archives := range map[string][]string{
		app + ": it is for another platform: the archive has linux/amd64": {
			tarOf(t, sparse.listing(named(sparse.index(sparse.image("amd64", "other"), absent), app))),
		},
		"has linux/riscv64, and the board needs linux/arm64": {tarOf(t, dockerSave("riscv64", "one", app))},
		".json: it has no name":                              {tarOf(t, dockerSave("arm64", "one"))},
		"it has no name, so":                                 {tarOf(t, ociSave("arm64", "one", "latest"))},
		"its name is not valid":                              {tarOf(t, dockerSave("arm64", "one", "example.com/App:1"))},
		"crane pulled it by digest": {
			tarOf(t, dockerSave("arm64", "one", "example.com/app:i-was-a-digest")),
		},
		"lacks the manifest with that": {
			tarOf(t, ociSave("arm64", "one", "example.com/app@"+describe("", nil).Digest.String())),
		},
		"different images named " + app: {
			tarOf(t, dockerSave("arm64", "one", app)), tarOf(t, ociSave("arm64", "two", app)),
		},
		"one of the control plane's":   {tarOf(t, dockerSave("arm64", "one", "example.com/pause:3"))},
		"layer b/layer.tar is damaged": {with(dockerSave("arm64", "one", app), "/a/layer.tar", "ona")},
		".json is damaged": {
			with(dockerSave("arm64", "one", app), "/"+describe("", configOf("arm64", "one")).Digest.Hex+".json", "{}"),
		},
		layer[len(layer)-8:] + " is dama": {with(ociSave("arm64", "one", app), layer, "ona")},
		"lacks blob":                      {tarOf(t, lacking)},
		`not "docker export"`:             {with(tree.Tree{}, "/etc/os-release", "")},
		"it lists no images":              {tarOf(t, layoutFiles{}.listing())},
		"not a whole tar archive":         {fileWith(t, whole[:520])},
		"it is empty":                     {fileWith(t, nil)},
	} {
		_, err := slotOf(archives...)
		assert.ErrorContains(t, err, cause)
		assert.ErrorContains(t, err, archives[0])
	}
}

func TestATrialLeavesItsFallbacksImageOnData(t *testing.T) {
	data := seed.Layout(t.TempDir())
	for _, layer := range []string{"committed", "trial", "committed", "trial"} {
		boot(t, data, tarOf(t, ociSave("arm64", layer, app)))
		assert.Equal(t, layer, pull(t, data, "example.com/app", "1"))
		assert.FileExists(t, string(data)+savedPath(describe("", []byte("committed"))))
	}
}
