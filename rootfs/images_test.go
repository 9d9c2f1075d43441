package rootfs

import (
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/rootfs/internal/base"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// container is an image as a runtime unpacks it.
type container struct {
	root   tree.Tree
	config v1.Config
}

// lookUp returns the program that a pod's command starts.
func (c container) lookUp(command string) tree.Node {
	dirs := strings.Split(strings.TrimPrefix(c.config.Env[0], "PATH="), ":")
	if path.IsAbs(command) {
		dirs = []string{"/"}
	}
	for _, dir := range dirs {
		if end, _ := c.root.Resolve(path.Join(dir, command)); c.root[end].Mode&0o001 != 0 {
			return c.root[end]
		}
	}
	return tree.Node{}
}

// importImages does with a slot's images what a node does.
func importImages(t *testing.T, slot tree.Tree) map[string]container {
	mounted, data := t.TempDir(), t.TempDir()
	for name, node := range slot {
		if node.Mode.IsRegular() && (name == paths.Kube || name == paths.Ctl || strings.HasPrefix(name, paths.SlotImages)) {
			require.NoError(t, os.MkdirAll(filepath.Join(mounted, path.Dir(name)), 0o755))
			require.NoError(t, os.WriteFile(filepath.Join(mounted, name), node.Data, 0o644))
		}
	}
	require.NoError(t, seed.Layout(data).Import(t.Context(), mounted))
	index := must(layout.ImageIndexFromPath(data))
	containers := map[string]container{}
	for _, entry := range must(index.IndexManifest()).Manifests {
		img := must(index.Image(entry.Digest))
		file := must(img.ConfigFile())
		assert.Equal(t, "linux/arm64", file.Platform().String())
		c := container{root: tree.Tree{}, config: file.Config}
		for _, digest := range file.RootFS.DiffIDs {
			blob := must(layout.Path(data).Blob(digest))
			require.NoError(t, c.root.Merge(must(tree.ReadTar(blob))))
			require.NoError(t, blob.Close())
		}
		containers[entry.Annotations[seed.RefAnnotation]] = c
	}
	return containers
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestImagesHoldWhatKubeadmRuns(t *testing.T) {
	b := must(newBuilder(t.Context(), Options{Board: testBoard, Source: ".."}))
	slot := must(base.Get(t.Context(), base.Inputs{Kube: "1.36"}, needs(b.board, true, ""), io.Discard)).Files
	assert.Equal(t, containerd, runtimeOf(slot))
	for _, name := range optionalApplets {
		assert.Len(t, slot.Glob("/usr/*bin/"+name), 1, "Debian lacks none")
	}
	program := func(name string) tree.Node { return tree.Program([]byte("the " + name + " binary")) }
	refs := manifest.Images{
		APIServer: "r.test/api:1", ControllerManager: "r.test/manager:1", Scheduler: "r.test/scheduler:1",
		Proxy: "r.test/proxy:1", Etcd: "r.test/etcd:1", CoreDNS: "r.test/dns:1", Pause: "r.test/pause:1",
	}
	slot[paths.Ctl] = program("checkout's")
	overlay := tree.Tree{"/bin/ctl": program("ctl")}
	applyOverlayCtl(slot, overlay)
	require.NoError(t, b.addImages(slot, refs, imagePrograms{
		kube: program("kube"), etcd: program("etcd"), coreDNS: program("coredns"), pause: program("pause"),
	}))
	require.NoError(t, applyOverlay(slot, overlay))
	images := importImages(t, slot)
	require.Len(t, images, len(refs.All())+1)

	for _, run := range []struct{ ref, command, binary string }{
		{refs.APIServer, "kube-apiserver", "kube"},
		{refs.ControllerManager, "kube-controller-manager", "kube"},
		{refs.Scheduler, "kube-scheduler", "kube"},
		{refs.Proxy, "/usr/local/bin/kube-proxy", "kube"},
		{refs.Etcd, "etcd", "etcd"},
		{refs.Etcd, "etcdutl", "etcd"},
		{refs.CoreDNS, images[refs.CoreDNS].config.Entrypoint[0], "coredns"},
		{manifest.Controller, images[manifest.Controller].config.Entrypoint[0], "ctl"},
		{refs.Pause, images[refs.Pause].config.Entrypoint[0], "pause"},
	} {
		assert.Equal(t, string(program(run.binary).Data), string(images[run.ref].lookUp(run.command).Data), run.command)
	}
	assert.NotEmpty(t, images[refs.Etcd].root["/usr/local/bin/etcdutl"].Data, "a restore follows no link")
	_, err := base.Tools(images[refs.Proxy].root, "arm64", "iptables", "nft")
	assert.NoError(t, err)
	assert.NotEmpty(t, images[refs.Proxy].lookUp("ip6tables-save").Data)
	assert.Equal(t, "65532:65532", images[refs.CoreDNS].config.User)
	assert.Len(t, images[refs.CoreDNS].lookUp("/coredns").Capabilities, 20)

	var copies []string
	for name, node := range slot {
		if strings.Contains(string(node.Data), "the kube binary") {
			copies = append(copies, name)
		}
	}
	assert.Equal(t, []string{paths.Kube}, copies)
	assert.ErrorContains(t, applyOverlay(slot, tree.Tree{"/bin/kube": program("other")}), "can't be replaced")
	assert.NoError(t, applyOverlay(slot, tree.Tree{"/bin/kubelet": program("other")}))
	assert.Equal(t, program("kube"), slot[paths.Kube])
}
