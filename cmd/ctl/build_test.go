package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/durable"
)

func TestImageBuildRefusesWhatItCantBuild(t *testing.T) {
	for args, want := range map[string]outcome{
		"--version banana":  {code: 2, stderr: "--version"},
		"--kube=":           {code: 2, stderr: "or none"},
		"--version v1.35.0": {code: 1, stderr: "can't be called v1.35.0"},
		"--key missing.key": {code: 1, stderr: "missing.key"},
	} {
		got := ctl(t, append([]string{"image", "build", "--source", "../..", "--out", t.TempDir()},
			strings.Fields(args)...)...)
		assert.Equal(t, want.code, got.code, args)
		assert.Contains(t, got.stderr, want.stderr)
		assert.Empty(t, got.stdout)
	}
}

func TestImageBuildFromRefusesFlagsThatDontApply(t *testing.T) {
	for args, want := range map[string]outcome{
		"--from a":                     {code: 2, stderr: "--from needs --version"},
		"--from= --version v1.36.3-r2": {code: 2, stderr: "--from is empty"},
		"--from a --version v1.36.3-r2 --kube 1.36 --board qemu-aarch64 --source .": {
			code: 2, stderr: "can't be used with --board, --kube, --source",
		},
		"--from a --version v1.36.3-r2 --manifests m --helm-values v --helm-name n --helm-namespace n --images i " +
			"--require-images --overlay o --key= --quick --out o -o json": {code: 1, stderr: "--from: a is not a file"},
	} {
		got := ctl(t, append([]string{"image", "build"}, strings.Fields(args)...)...)
		assert.Equal(t, want.code, got.code, args)
		assert.Contains(t, got.stderr, want.stderr)
	}
}

func TestBothCommandsRenderAChartWithTheHelmFlags(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}",
		"mine.yaml":  "word: value",
		"templates/a.yaml": `{{ printf "%s %s %s %s" .Release.Name .Release.Namespace .Values.word ` +
			`.Capabilities.KubeVersion.Version | fail }}`,
	} {
		require.NoError(t, durable.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	for _, args := range [][]string{
		{"manifests", "check"},
		{"image", "build", "--source", "../..", "--out", t.TempDir(), "--version", "v1.36.3-r4", "--manifests"},
	} {
		got := ctl(t, append(args, dir,
			"--helm-name", "mine", "--helm-namespace", "shop", "--helm-values", filepath.Join(dir, "mine.yaml"))...)
		assert.Equal(t, 1, got.code)
		assert.Regexp(t, `mine shop value v1.36.3[^-]`, got.stderr)
	}
}
