package cri

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	layersJSON     = "overlay-layers/layers.json"
	containersJSON = "overlay-containers/volatile-containers.json"
	volatileJSON   = "overlay-layers/volatile-layers.json"
	layerFile      = "overlay/a/diff/pause"
)

// running returns CRI-O in its first boot, with an image and a container, and its store.
func running(t *testing.T) (Runtime, string) {
	r := onMachine(t, crio, nil)
	assert.Empty(t, boot(t, r))
	dir := filepath.Join(r.root, r.store)
	write(t, dir, map[string]string{
		layerFile: "whole", layersJSON: `[{"id":"a"}]`, "overlay-images/images.json": `[{"id":"i","layer":"a"}]`,
		containersJSON: `[{"id":"c","layer":"b"}]`, volatileJSON: `[{"id":"b","parent":"a"}]`,
	})
	return r, dir
}

func boot(t *testing.T, r Runtime) (cost string) {
	require.NoError(t, os.RemoveAll(filepath.Join(r.root, "run")))
	require.NoError(t, r.Flush(), "one that comes too early must vouch for nothing")
	cost, err := r.Recover()
	require.NoError(t, err)
	return cost
}

func TestWhatAPowerCutCosts(t *testing.T) {
	for name, c := range map[string]struct {
		sinceFlush         map[string]string
		images, containers bool
	}{
		"at rest": {nil, true, true},
		"a container started": {map[string]string{
			containersJSON: `[{"id":"c","layer":"b"},{"id":"e","layer":"d"}]`, volatileJSON: `[{"id":"d"},{"id":"b"}]`,
		}, true, true},
		"a container half recorded": {map[string]string{volatileJSON: `[{"id":"b"},{"id":"d"}]`}, true, false},
		"containers.json torn":      {map[string]string{containersJSON: `[{"id":"c","la`}, true, false},
		"a layer pulled":            {map[string]string{layersJSON: `[{"id":"a"},{"id":"z"}]`}, false, false},
		"layers.json empty":         {map[string]string{layersJSON: ""}, false, false},
		"images.json zeroed":        {map[string]string{"overlay-images/images.json": "\x00\x00"}, false, false},
		"a record of a later ctl":   {map[string]string{"flushed": "2 {}\n"}, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			r, dir := running(t)
			require.NoError(t, r.Flush())
			write(t, dir, c.sinceFlush)
			cost := boot(t, r)
			assert.Equal(t, c.images && c.containers, cost == "", cost)
			for file, kept := range map[string]bool{layerFile: c.images, layersJSON: c.images,
				containersJSON: c.containers, volatileJSON: c.containers} {
				_, err := os.Stat(filepath.Join(dir, file))
				assert.Equal(t, kept, err == nil, file)
			}
		})
	}
}

func TestANewAgentLeavesTheStoreAlone(t *testing.T) {
	r, dir := running(t)
	cost, err := r.Recover()
	require.NoError(t, err)
	assert.Empty(t, cost)
	assert.FileExists(t, filepath.Join(dir, layerFile))

	assert.Contains(t, boot(t, r), "pulled again", "it was never flushed")
	assert.NoDirExists(t, dir)
}

func TestADamagedListIsNotVouchedFor(t *testing.T) {
	r, dir := running(t)
	write(t, dir, map[string]string{layersJSON: "[{"})
	assert.ErrorContains(t, r.Flush(), "layers.json is damaged")
	assert.NotEmpty(t, boot(t, r))
}

func TestTheRecordIsAsInItsGoldenFile(t *testing.T) {
	r, dir := running(t)
	require.NoError(t, r.Flush())
	want, err := os.ReadFile("testdata/flushed")
	require.NoError(t, err)
	got, err := os.ReadFile(filepath.Join(dir, "flushed"))
	require.NoError(t, err)
	assert.Equal(t, string(want), string(got))
}

func TestContainerdNeedsNoHelp(t *testing.T) {
	r := onMachine(t, containerd, map[string]string{"/var/kept": ""})
	assert.Empty(t, boot(t, r))
	require.NoError(t, r.Flush())
	assert.FileExists(t, filepath.Join(r.root, "/var/kept"))
	assert.NoFileExists(t, filepath.Join(r.root, "flushed"))
}
