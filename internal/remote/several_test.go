package remote

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachNodeOfAListWritesFilesOfItsOwn(t *testing.T) {
	for list, want := range map[string][]string{
		"cp-1=192.0.2.11": {""},
		"cp-1=192.0.2.11, 192.0.2.12,[2001:db8::1]:99,../up=192.0.2.13": {"cp-1-", "192.0.2.12-", "2001_db8_1_99-", ".._up-"},
	} {
		clients, err := Client{}.ForEach(list)
		require.NoError(t, err)
		var prefixes []string
		for _, c := range clients {
			prefixes = append(prefixes, c.FilePrefix)
		}
		assert.Equal(t, want, prefixes)
	}

	f, dir := serve(t), t.TempDir()
	f.FilePrefix = "cp-1-"
	_, err := f.Run(t.Context(), []string{"-c", `echo "$1" | tee "$1"`, "several.go", filepath.Join(dir, "out")})
	require.NoError(t, err)
	written, err := os.ReadFile(filepath.Join(dir, "cp-1-out"))
	require.NoError(t, err)
	assert.Equal(t, "cp-1-out\n", string(written))
}

func TestAListWithAGapOrARepeatIsRefused(t *testing.T) {
	for list, want := range map[string]string{
		"a,": "lacks a node", "a,,b": "lacks a node", "a=": "lacks a node", "=a": "lacks a node",
		"a,a:10280": "repeats", "x=a,y=a": "repeats", "x=a,x=b": "repeats",
	} {
		_, err := Client{}.ForEach(list)
		assert.ErrorContains(t, err, want, list)
	}
}
