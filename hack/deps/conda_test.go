package main

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMissingProgramThatCantBeInstalledIsNamed(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	require.ErrorContains(t, helm.ensure(t.Context(), dir, true, io.Discard), "helm is missing")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "micromamba"), nil, 0o755))
	require.ErrorContains(t, helm.ensure(t.Context(), dir, false, io.Discard), "-c conda-forge kubernetes-helm")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "helm"), nil, 0o755))
	require.NoError(t, helm.ensure(t.Context(), dir, false, io.Discard))
}

func TestMissingProgramIsInstalledFromCondaForgeAlone(t *testing.T) {
	tools, bin := t.TempDir(), t.TempDir()
	const micromamba = "#!/bin/sh\nPATH=/usr/bin:/bin\nmkdir -p $4/bin\necho \"$@\" >$4/bin/minio\n"
	require.NoError(t, os.WriteFile(filepath.Join(tools, "micromamba"), []byte(micromamba), 0o755))
	require.NoError(t, os.Symlink("/usr/bin/install", filepath.Join(tools, "install")))
	t.Setenv("PATH", tools)

	require.NoError(t, minio.ensure(t.Context(), bin, true, io.Discard))
	asked, err := os.ReadFile(filepath.Join(bin, "minio"))
	require.NoError(t, err)
	require.Contains(t, string(asked), "--override-channels -c conda-forge minio-server")
}
