package main

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image"
)

func TestPatchIsMadeServedAndApplied(t *testing.T) {
	t.Chdir(t.TempDir())
	old := make([]byte, 300<<10)
	_, _ = rand.Read(old)
	require.NoError(t, os.WriteFile("old", old, 0o644))
	require.NoError(t, os.WriteFile("new", slices.Concat([]byte("new"), old), 0o644))
	succeeds(t, "image pack old --quick --out old.img.zst --version v1.36.3-r1")
	succeeds(t, "image pack new --quick --out new.img.zst --version v1.36.3-r2")
	assert.Contains(t, succeeds(t, "image diff old.img.zst new.img.zst --out p"), "from v1.36.3-r1 to v1.36.3-r2")
	assert.Contains(t, succeeds(t, "image diff old.img.zst new.img.zst"), "Wrote new.img.zst.from-")

	add := "catalog add catalog.yaml new.img.zst -o json --url r2.img.zst?v=2 --patch-from "
	assert.Equal(t, 1, ctl(t, strings.Fields(add+"old")...).code)
	assert.NoFileExists(t, "catalog.yaml")
	var added addition
	require.NoError(t, json.Unmarshal([]byte(succeeds(t, add+"old.img.zst")), &added))
	require.Len(t, added.Patches, 1)
	assert.Regexp(t, `^r2\.img\.zst\.from-[0-9a-f]{16}\.patch$`, added.Patches[0].File)
	list, err := os.ReadFile("catalog.yaml")
	require.NoError(t, err)
	assert.NotContains(t, string(list), "patch", "an older ctl refuses unknown fields")

	url := startServe(t, ".")
	flash := "image flash -o json " + url + "new.img.zst slot --index-checksum " + added.IndexChecksum + " --patch "
	assert.Equal(t, 2, ctl(t, strings.Fields(flash+"p")...).code)
	for _, patch := range []string{"p", url + added.Patches[0].File} {
		var done image.Progress
		require.NoError(t, json.Unmarshal([]byte(succeeds(t, flash+patch+" --reuse old")), &done))
		assert.Less(t, done.Fetched, int64(2<<10))
	}
}
