package rootfs

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/image/sbom"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/rootfs/internal/base"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

var testImages = manifest.Images{
	APIServer: "r.test/kube-apiserver:1", ControllerManager: "r.test/kube-controller-manager:1",
	Scheduler: "r.test/kube-scheduler:1", Proxy: "r.test/kube-proxy:1", Etcd: "r.test/etcd:1",
	CoreDNS: "r.test/coredns/coredns:1", Pause: "r.test/pause:1",
}

func podUsing(images ...string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{image: '" +
		strings.Join(images, "'}, {image: '") + "'}]}}"
}

// withApp returns the options of a release whose app has one pod and its image. An empty name is no app.
func withApp(t *testing.T, release, app string) Options {
	o := Options{Version: version.MustParse(release), Out: t.TempDir(), PackOptions: image.PackOptions{Quick: true}}
	if app == "" {
		return o
	}
	ref := "example.com/" + app + ":1"
	img := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: "arm64"}))
	img = must(mutate.AppendLayers(img, static.NewLayer([]byte(app), types.DockerUncompressedLayer)))
	o.Manifests, o.Images = folderWith(t, app+"/pod.yaml", podUsing(ref)), []string{filepath.Join(t.TempDir(), "app.tar")}
	require.NoError(t, tarball.WriteToFile(o.Images[0], must(name.ParseReference(ref)), img))
	return o
}

// fullBuild is Build with text in place of each compiled program, and with only the base's firewall tools.
func fullBuild(t *testing.T, o Options) (Result, error) {
	o.Board, o.Source, o.Kube = testBoard, "..", "1.36"
	b := must(newBuilder(t.Context(), o))
	m := manifest.Manifest{
		Version: b.Version, Board: b.board.Name, Arch: b.board.Arch, Base: "debian", Runtime: containerd,
		Revision: "abc", BuildTime: "2023-11-14T22:13:20Z",
		Formats:    manifest.Formats{Release: image.Format, Journal: 7, Cluster: 9},
		Kubernetes: &manifest.Kubernetes{Version: b.Version.Kubernetes(), Images: testImages},
	}
	reported, err := b.checkImagesEarly()
	if err != nil {
		return Result{}, err
	}
	system := must(base.Get(t.Context(), base.Inputs{Kube: b.Kube}, needs(b.board, true, ""), io.Discard)).Files
	slot := must(base.Tools(system, b.board.Arch, firewallTools...))
	program := func(name string) tree.Node { return tree.Program([]byte("the " + name + " binary")) }
	files := skeleton(m)
	files[paths.Ctl] = program("ctl")
	files["/usr/bin/server"] = tree.Node{Mode: 0o750, Data: []byte("server"), Capabilities: bindsLowPorts}
	require.NoError(t, slot.Merge(files))
	require.NoError(t, b.addImages(slot, testImages, imagePrograms{
		program("kube"), program("etcd"), program("coredns"), program("pause"),
	}))
	nft := sbom.Package{Type: "deb", Distribution: "debian", Name: "nftables", Version: "1", Licenses: []string{"GPL-2"}}
	b.inventory = &sbom.Inventory{Packages: []sbom.Component{nft.Component()}, Unlisted: []string{"--kernel"}}
	raw := must(newScratchFile(b.outPath(m)))
	defer raw.remove()
	return b.finish(t.Context(), slot, raw, m, reported)
}

func assertSameFile(t *testing.T, want, got Result) {
	t.Helper()
	assert.Equal(t, want.Manifest, got.Manifest)
	assert.True(t, bytes.Equal(must(os.ReadFile(want.File)), must(os.ReadFile(got.File))), "the release files differ")
}

// In a real build, ctl's stamp would differ too.
func TestBuildFromAReleaseGivesTheFileOfAFullBuild(t *testing.T) {
	first := withApp(t, "v1.36.3-r1", "old")
	first.Key = must(image.GenerateKey())
	from := must(fullBuild(t, first)).File
	for _, app := range []string{"new", ""} {
		var log bytes.Buffer
		o := withApp(t, "v1.36.3-r2", app)
		if app != "" {
			o.Key, o.Overlay = must(image.GenerateKey()), folderWith(t, "etc/motd", "hello")
		}
		want := must(fullBuild(t, o))
		o.Out, o.Log = t.TempDir(), &log
		t.Run("app "+app, func(t *testing.T) {
			t.Setenv("PATH", "")
			t.Chdir(t.TempDir())
			got, err := BuildFrom(t.Context(), from, o)
			require.NoError(t, err)
			assertSameFile(t, want, got)
			d := sbomOf(t, got.File)
			assert.Equal(t, "v1.36.3-r2", d.Metadata.Component.Version)
			assert.Equal(t, app != "", slices.Contains(d.Unlisted(), "--images"))
			assert.Len(t, must(os.ReadDir(o.Out)), 1)
			assert.Equal(t, app == "", strings.Contains(log.String(), "--from has manifests"), log.String())
			assert.Equal(t, app == "", strings.Contains(log.String(), "--from has images"), log.String())
		})
	}
}

func TestBuildFromWarnsOfNothingIfTheReleaseHadNoApp(t *testing.T) {
	var log bytes.Buffer
	o := withApp(t, "v1.36.3-r2", "")
	o.Log = &log
	must(BuildFrom(t.Context(), must(fullBuild(t, withApp(t, "v1.36.3-r1", ""))).File, o))
	assert.NotContains(t, log.String(), "Warning")
}

func TestOnlyTheBuildersOwnLinesOfOSReleaseChange(t *testing.T) {
	slot := tree.Tree{osRelease: tree.Link("own"), "/etc/own": lines("KUBERNETES=v1.36.3", "VERSION_ID=v1.36.3")}
	replaceVersion(slot, version.MustParse("v1.36.3"), version.MustParse("v1.36.3-r1"))
	assert.Equal(t, lines("KUBERNETES=v1.36.3", "VERSION_ID=v1.36.3-r1"), slot["/etc/own"])
}

func TestBuildFromRefusesWhatItCantUse(t *testing.T) {
	good := must(fullBuild(t, withApp(t, "v1.36.3-r1", "old")))
	content := must(os.ReadFile(good.File))
	file := func(data []byte) string { return filepath.Join(folderWith(t, "base", string(data)), "base") }
	packed := func(change func(*manifest.Manifest)) string {
		m, out := good.Manifest, filepath.Join(t.TempDir(), "base")
		change(&m)
		raw := must(newScratchFile(out))
		defer raw.remove()
		require.NoError(t, tree.Tree{}.WriteExt4(raw.File))
		if m.Verity != nil {
			m = must(disk.SealSlot(raw.Name(), m, nil))
		}
		require.NoError(t, image.Pack(t.Context(), raw.Name(), out, m, image.PackOptions{Quick: true}))
		return out
	}
	refused := func(from string, o Options, cause string) {
		t.Helper()
		_, err := BuildFrom(t.Context(), from, o)
		assert.ErrorContains(t, err, cause)
	}
	flipped := bytes.Clone(content)
	flipped[len(flipped)/2] ^= 1
	for _, c := range []struct{ from, cause string }{
		{file(flipped), "damaged"},
		{file(content[:len(content)/2]), "cut off"},
		{file([]byte("some text, and no release")), "not a release"},
		{filepath.Join(t.TempDir(), "lost"), "is not a file on this machine"},
		{file(must(zstd.NewWriter(nil)).EncodeAll(make([]byte, 4096), nil)), "plain block image"},
		{packed(func(m *manifest.Manifest) { m.Verity = nil }), "plain block image"},
		{packed(func(m *manifest.Manifest) { m.Kubernetes = nil }), "has no Kubernetes"},
		{packed(func(m *manifest.Manifest) { m.Formats.Disk = 99 }), "has disk format 99"},
		{packed(func(m *manifest.Manifest) { m.Board = "toaster" }), "unknown board"},
		{packed(func(*manifest.Manifest) {}), "index.json can't be read"},
	} {
		o := withApp(t, "v1.36.3-r2", "")
		refused(c.from, o, c.cause)
		assert.Empty(t, must(os.ReadDir(o.Out)), c.cause)
	}
	refused(good.File, withApp(t, "v1.36.3-r1", ""), "is already v1.36.3-r1")
	refused(good.File, withApp(t, "v1.36.4-r2", ""), "can't be called v1.36.4-r2; try v1.36.3-r2")

	o := withApp(t, "v1.36.3-r2", "")
	o.Overlay = folderWith(t, paths.Ctl, "another ctl")
	refused(good.File, o, "part of the controller's image")
	o.Overlay, o.Out = "", filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(good.File, o.Out))
	refused(good.File, o, "--out and --from are the same file")
}
