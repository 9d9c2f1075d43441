package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/hack/internal/buildflags"
)

func TestWithoutRootTheInstallCommandIsNamed(t *testing.T) {
	dir := t.TempDir()
	present := []need{{"dash", "sh"}, {"base-files", dir}}
	require.NoError(t, ensure(t.Context(), present, false, io.Discard))

	needs := append(present, need{"tool", "no-such-program"}, need{"firmware", filepath.Join(dir, "absent")})
	err := ensure(t.Context(), needs, false, io.Discard)
	require.Error(t, err)
	require.Regexp(t, `sudo apt-get install -y --no-install-recommends tool firmware$`, err.Error())
}

func TestAToolThatIsStillMissingAfterTheInstallIsAnError(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "apt-get"), []byte("#!/bin/sh\n"), 0o755))
	t.Setenv("PATH", dir)
	err := ensure(t.Context(), []need{{"tool", "no-such-program"}}, true, io.Discard)
	require.ErrorContains(t, err, "still missing; check PATH: tool")
}

func TestOnlyABaseFetchedFromDebianNeedsItsTools(t *testing.T) {
	for args, want := range map[string][]need{
		"image":                                 forDebianBase,
		"image --base debian --kernel Image":    forDebianBase,
		"image --base alpine":                   nil,
		"image --base debian --rootfs root.tar": nil,
		"run --base alpine":                     forVM,
		"test --base alpine":                    forTest,
	} {
		words := strings.Fields(args)
		flags, err := buildflags.Parse(words[1:])
		require.NoError(t, err)
		needs, known := needsOf(words[0], flags)
		require.True(t, known)
		require.Equal(t, want, needs, args)
	}
}

func TestMachineWithoutAptIsToldWhatIsMissing(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	require.NoError(t, run([]string{"image", "--base", "alpine"}))
	require.ErrorContains(t, run([]string{"image"}), "Debian calls them: mmdebstrap")
}
