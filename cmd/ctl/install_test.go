package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/disk/disktest"
)

// installation is a disk image to be, and the command that installs to it.
func installation(t *testing.T) (path string, args []string) {
	path = filepath.Join(t.TempDir(), "disk.img")
	return path, []string{"install", "--disk", path, "--image", disktest.Release(t, disktest.Manifest("v1.36.3"))}
}

func TestInstallAsksBeforeItOverwrites(t *testing.T) {
	path, args := installation(t)
	require.Equal(t, 0, ctl(t, append(args, "--size", "3G")...).code, "a new file needs no question")
	layout, err := disk.Read(path)
	require.NoError(t, err)
	for _, c := range []struct {
		answer string
		flags  []string
		code   int
		left   bootenv.Slot
	}{
		{"", nil, 1, bootenv.B},
		{"no\n", nil, 1, bootenv.B},
		{"Y\n", nil, 0, bootenv.A},
		{"", []string{"--yes"}, 0, bootenv.A},
	} {
		require.NoError(t, layout.State().Write(bootenv.State{Committed: bootenv.B}))
		got := ctlWithInput(t, c.answer, append(args, c.flags...)...)
		assert.Equal(t, c.code, got.code, got.stderr)
		state, err := layout.State().Read()
		require.NoError(t, err)
		assert.Equal(t, c.left, state.Committed)
	}
}

func TestInstallNamesAConfigSoThatTheNodeReadsIt(t *testing.T) {
	const yaml, env = "apiVersion: monok8s.io/v1alpha1\nkind: MonoKSConfig\nspec:\n  nodeName: one\n", "MKS_NODE_NAME=two\n"
	dir := t.TempDir()
	for name, text := range map[string]string{"site.yaml": yaml, "settings": env, "monok8s.yaml": yaml,
		"cluster.env": env} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	asYAML, asEnv := disk.File{Name: "monok8s.yaml", Data: []byte(yaml)}, disk.File{Name: "cluster.env", Data: []byte(env)}
	path, args := installation(t)
	for given, want := range map[string][]disk.File{"site.yaml": {asYAML}, "settings": {asEnv}, ".": {asEnv, asYAML}} {
		got := ctl(t, append(args, "--yes", "--config", filepath.Join(dir, given))...)
		require.Equal(t, 0, got.code, got.stderr)
		layout, err := disk.Read(path)
		require.NoError(t, err)
		files, err := layout.BootFiles(config.IsConfigFile)
		require.NoError(t, err)
		assert.Equal(t, want, files)
	}
}

func TestInstallWithAMistakeMakesNoDisk(t *testing.T) {
	path, args := installation(t)
	misspelt := filepath.Join(t.TempDir(), "cluster.env")
	require.NoError(t, os.WriteFile(misspelt, []byte("MKS_NODE_NAEM=one\n"), 0o600))
	for _, c := range []struct {
		flag, value string
		code        int
		cause       string
	}{
		{"--config", misspelt, 1, "cluster.env:1"},
		{"--config", t.TempDir(), 1, "neither monok8s.yaml nor cluster.env"},
		{"--size", "1G", 1, "too small"},
		{"--size", "8", 2, "not a size"},
		{"--size", "99999999999T", 2, "not a size"},
		{"--checksum", "abc", 2, "not a checksum"},
		{"--set-bootcmd", "--yes", 1, "finds the boot script by itself"},
		{"--uboot-env", "nor", 2, "needs --set-bootcmd"},
		{"--image", "", 2, "required"},
	} {
		got := ctl(t, append(args, c.flag, c.value)...)
		assert.Equal(t, c.code, got.code, c.cause)
		assert.Contains(t, got.stderr, c.cause)
		assert.NoFileExists(t, path)
	}
}

func TestCtrlCSaysWhatStateTheDiskIsIn(t *testing.T) {
	path, args := installation(t)
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	message := func() string {
		var stderr strings.Builder
		assert.Equal(t, 1, run(interrupted, append(args, "--yes"), nil, io.Discard, &stderr))
		return stderr.String()
	}
	assert.Equal(t, "ctl: interrupted; "+path+" was not made\n", message())
	assert.NoFileExists(t, path)

	require.Equal(t, 0, ctl(t, args...).code)
	assert.Equal(t, "ctl: interrupted; nothing was written to "+path+"\n", message())
	_, err := disk.Read(path)
	assert.NoError(t, err)
}
