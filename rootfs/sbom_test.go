package rootfs

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/image/sbom"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/rootfs/internal/oci"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

func sbomOf(t *testing.T, release string) sbom.Document {
	_, data, err := image.InspectWithSBOM(t.Context(), release, nil)
	require.NoError(t, err)
	return must(sbom.Parse(data))
}

// component returns the zero value if the document has no component of that name.
func component(d sbom.Document, name string) sbom.Component {
	if i := slices.IndexFunc(d.Components, func(c sbom.Component) bool { return c.Name == name }); i >= 0 {
		return d.Components[i]
	}
	return sbom.Component{}
}

func licensed(id string) sbom.LicenseChoice { return sbom.LicenseChoice{License: sbom.License{ID: id}} }

func TestSBOMListsTheGoProgramsThatTheOverlayLeaves(t *testing.T) {
	program := tree.Program(must(os.ReadFile(must(os.Executable()))))
	slot := tree.Tree{
		paths.Ctl: program, paths.Kube: program, "/usr/bin/kubelet": tree.Link("kube"),
		paths.Initramfs: tree.File(must(makeInitramfs(program.Data, nil))),
	}
	layout := oci.NewLayout(runtime.GOARCH)
	require.NoError(t, layout.Image("r.test/pause:1", v1.Config{}, must(layout.Layer(tree.Tree{"/pause": program}))))
	require.NoError(t, layout.AddTo(slot))
	b := builder{inventory: &sbom.Inventory{}, overlay: tree.Tree{paths.Ctl: lines("#!/bin/sh"), "/mine": program}}
	require.NoError(t, applyOverlay(slot, b.overlay))
	require.NoError(t, b.addSBOM(slot, manifest.Manifest{}))

	d := must(sbom.Parse(slot[paths.SBOM].Data))
	assert.Contains(t, d.Dependencies, sbom.Dependency{
		Ref: "monok8s", DependsOn: []string{"/boot/initramfs:/init", "/mine", paths.Kube, "r.test/pause:1:/pause"},
	})
	assert.Equal(t, []string{"--overlay"}, d.Unlisted())
}

func TestOverlayCantReplaceTheSBOM(t *testing.T) {
	assert.ErrorContains(t, applyOverlay(tree.Tree{}, tree.Tree{paths.SBOM: lines("{}")}), "is written by the build")
}

func TestBuildFromAReleaseWithoutAnSBOMMakesNoneUp(t *testing.T) {
	built := must(fullBuild(t, withApp(t, "v1.36.3-r1", "")))
	m, raw := built.Manifest, filepath.Join(t.TempDir(), "slot")
	must(image.Flash(t.Context(), image.FlashOptions{Source: built.File, Dest: raw}))
	m.SBOM = nil
	require.NoError(t, image.Pack(t.Context(), raw, raw+".img.zst", m, image.PackOptions{Quick: true}))

	var log bytes.Buffer
	o := withApp(t, "v1.36.3-r2", "")
	o.Log = &log
	assert.Nil(t, must(BuildFrom(t.Context(), raw+".img.zst", o)).Manifest.SBOM)
	assert.Contains(t, log.String(), "--from has no SBOM")
}
