package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
)

const sampleNodeYAML = "../../config/testdata/control-plane.yaml"

func savedConfig(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestConfigCheckPrintsAFileThatMeansTheSame(t *testing.T) {
	path := savedConfig(t, "monok8s.yaml",
		`spec: {nodeLabels: {a: 1.10, b: no, c: 010, d: "null", e: 1e3, f: 2026-01-02}}`)
	first := ctl(t, "config", "check", path)
	require.Equal(t, 0, first.code, first.stderr)
	again := savedConfig(t, "monok8s.yaml", first.stdout)
	assert.Equal(t, ctl(t, "config", "check", path, "-o", "json"), ctl(t, "config", "check", again, "-o", "json"))
}

func TestConfigCheckLeavesOutSecrets(t *testing.T) {
	for _, format := range []string{"text", "json"} {
		got := ctl(t, "config", "check", sampleNodeYAML, "-o", format)
		assert.Equal(t, 0, got.code)
		assert.Empty(t, got.stderr)
		assert.Contains(t, got.stdout, "gateway-1")
		assert.NotContains(t, got.stdout, "0123456789abcdef")
	}
}

func TestConfigCheckWarnsOfWhatAJoinLacksBesideItsResult(t *testing.T) {
	path := savedConfig(t, "cluster.env", "MKS_CLUSTER_ROLE=worker\nMKS_API_SERVER_ENDPOINT=192.0.2.5\n")
	got := ctl(t, "config", "check", path, "-o", "json")
	require.Equal(t, 0, got.code, got.stderr)
	var effective v1alpha1.MonoKSConfig
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &effective))
	assert.Equal(t, v1alpha1.RoleWorker, effective.Spec.ClusterRole)
	assert.Contains(t, got.stderr, "warning: "+path+":1: ")
	assert.Contains(t, got.stderr, "needs bootstrapToken and discoveryTokenCACertHash")
}

func TestConfigCheckListsEachErrorOnItsOwnLine(t *testing.T) {
	path := savedConfig(t, "monok8s.yaml", "spec:\n  nodeNmae: a\n  podSubnet: 10.1.0.0\n")
	got := ctl(t, "config", "check", path)
	assert.Equal(t, 1, got.code)
	assert.Empty(t, got.stdout)
	assert.Contains(t, got.stderr, "\n"+path+":2: spec.nodeNmae: ")
	assert.Contains(t, got.stderr, "\n"+path+":3: spec.podSubnet: ")
}

func TestConfigCheckNeedsAReadableFile(t *testing.T) {
	assert.Equal(t, 2, ctl(t, "config", "check").code)
	got := ctl(t, "config", "check", filepath.Join(t.TempDir(), "absent.yaml"))
	assert.Equal(t, 1, got.code)
	assert.Contains(t, got.stderr, "absent.yaml")
}

func TestCreatedConfigPassesTheCheck(t *testing.T) {
	created := ctl(t, "create", "config")
	require.Equal(t, 0, created.code)
	got := ctl(t, "config", "check", savedConfig(t, "monok8s.yaml", created.stdout))
	assert.Equal(t, 0, got.code)
	assert.Empty(t, got.stderr)
	assert.Contains(t, got.stdout, "initControlPlane: true")
}
