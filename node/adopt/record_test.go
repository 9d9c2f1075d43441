//go:build linux

package adopt

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/jsonfile"
)

func TestFormat1OfTheRecordStaysAsItIs(t *testing.T) {
	const golden = "testdata/record-v1.json"
	want, err := os.ReadFile(golden)
	require.NoError(t, err)
	r, err := readRecord(golden)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "record")
	require.NoError(t, r.write(path))
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, string(want), string(got))

	for good, bad := range map[string]string{string(r.Code): "", r.Name: "a", `"format": 1`: `"format": 2`, "}": ""} {
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(want), good, bad, 1)), 0o600))
		_, err := readRecord(path)
		assert.True(t, jsonfile.Unreadable(err), good)
	}
}
