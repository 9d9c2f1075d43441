package repository

import (
	"encoding/json"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestVolumeOfFormat1IsStillRestoredExactly(t *testing.T) {
	t.Parallel()
	b, _ := openGolden(t)
	to := t.TempDir()
	require.NoError(t, b.Restore(t.Context(), b.Sources[1], to))

	var want map[string]string
	require.NoError(t, json.Unmarshal(readGolden(t, "format1.json"), &want))
	restored, owner := describe(t, to), regexp.MustCompile(` \d+:\d+ `)
	require.Len(t, restored, len(want))
	for path, got := range restored {
		escaped, _ := name(path).MarshalText()
		expected := want[string(escaped)]
		if os.Geteuid() != 0 {
			expected, got = owner.ReplaceAllString(expected, " "), owner.ReplaceAllString(got, " ")
		}
		require.Equal(t, expected, got, path)
	}
}
