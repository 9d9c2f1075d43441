package main

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMissingHelmThatCantBeInstalledIsNamed(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	require.ErrorContains(t, ensureHelm(t.Context(), dir, true, io.Discard), "helm is missing")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "micromamba"), nil, 0o755))
	require.ErrorContains(t, ensureHelm(t.Context(), dir, false, io.Discard), "-c conda-forge kubernetes-helm")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "helm"), nil, 0o755))
	require.NoError(t, ensureHelm(t.Context(), dir, false, io.Discard))
}
