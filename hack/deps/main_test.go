package main

import (
	"io"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWithoutRootTheInstallCommandIsNamed(t *testing.T) {
	dir := t.TempDir()
	present := []need{{"dash", "sh"}, {"base-files", dir}}
	require.NoError(t, ensure(t.Context(), present, false, io.Discard))

	err := ensure(t.Context(), append(present, need{"tool", "no-such-program"}, need{"firmware", filepath.Join(dir, "absent")}), false, io.Discard)
	require.Error(t, err)
	require.Regexp(t, `sudo apt-get install -y --no-install-recommends tool firmware$`, err.Error())
}
