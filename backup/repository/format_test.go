package repository

import (
	"bytes"
	"encoding/json"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/backup/destination"
)

// testdata/format1 is a destination as the first release wrote it. It must never be written again.
const goldenID ID = "box-1/00000001-20260102T030405Z"

func readGolden(t testing.TB, name string) []byte {
	data, err := os.ReadFile(path.Join("testdata", name))
	require.NoError(t, err)
	return data
}

func openGolden(t testing.TB) (*Backup, Summary) {
	store, err := destination.Open(destination.Settings{Place: "testdata/format1"})
	require.NoError(t, err)
	all, err := List(t.Context(), store, "")
	require.NoError(t, err)
	summary, err := Choose(all, "")
	require.NoError(t, err)
	b, err := Open(t.Context(), store, summary.ID, string(readGolden(t, "format1.key")))
	require.NoError(t, err)
	return b, summary
}

func TestBackupOfFormat1StillOpens(t *testing.T) {
	b, summary := openGolden(t)
	require.Equal(t, []any{goldenID, "box", "uid", 1}, []any{summary.ID, summary.Node, summary.Cluster, summary.Lacks})
	require.Equal(t, "/mnt/disk/backups", b.Config.Spec.Backup.Destination)
	require.Len(t, b.Sources, 3)
	require.NoError(t, b.Verify(t.Context(), b.Sources[0], summary))
	require.NoError(t, b.Verify(t.Context(), b.Sources[1], summary))
	require.ErrorContains(t, b.Verify(t.Context(), b.Sources[2], summary), "lacks the folder /srv: its disk is absent")
}

func TestNewerFormatIsNotTakenForDamage(t *testing.T) {
	summary := parseSummary(goldenID, withChecksum([]byte(`{"format":2,"files":"many"`)))
	require.Equal(t, "has format 2, and this ctl reads 1", summary.Damage)
	_, err := parseManifest(goldenID, []byte(`{"format":2,"sources":7}`))
	require.ErrorContains(t, err, "has format 2, and this ctl reads 1")
}

func FuzzSummary(f *testing.F) {
	golden := readGolden(f, "format1/"+goldenID.object(summarySuffix))
	f.Add(golden[:bytes.LastIndex(golden, []byte(checksumField))])
	f.Add([]byte(`{"format":2`))
	f.Fuzz(func(t *testing.T, start []byte) {
		require.Equal(t, goldenID, parseSummary(goldenID, start).ID)
		s := parseSummary(goldenID, withChecksum(start))
		require.Equal(t, goldenID, s.ID)
		require.True(t, Retention{}.keeps([]Summary{s.Summary})[goldenID])
	})
}

func FuzzManifest(f *testing.F) {
	b, _ := openGolden(f)
	golden, err := json.Marshal(b.Manifest)
	require.NoError(f, err)
	f.Add(golden)
	f.Add(bytes.ReplaceAll(golden, []byte(`"offset":`), []byte(`"offset":-`)))
	f.Add(bytes.ReplaceAll(golden, []byte(`"pack":"`), []byte(`"pack":"../`)))
	f.Fuzz(func(t *testing.T, data []byte) {
		manifest, err := parseManifest(goldenID, data)
		if err != nil {
			return
		}
		require.NotNil(t, manifest.Config)
		forged := Backup{manifest, b.store, b.identities}
		for _, s := range forged.Sources {
			_ = forged.read(t.Context(), s, visitor{})
		}
	})
}

func FuzzEntries(f *testing.F) {
	b, _ := openGolden(f)
	var golden bytes.Buffer
	add := func(e *entry) error { return json.NewEncoder(&golden).Encode(e) }
	require.NoError(f, b.walk(f.Context(), b.Sources[1], add, ignoreEntry))
	f.Add(golden.Bytes())
	f.Add([]byte(`{"path":"a","mode":16384}{"path":"a/%2E%2E","mode":16384}`))
	f.Add([]byte(`{"path":"a","mode":40960,"target":".."}{"path":"a/b","mode":32768}`))
	f.Fuzz(func(t *testing.T, tree []byte) {
		isFolder := map[string]bool{}
		_ = walkTree(bytes.NewReader(tree), func(e *entry) error {
			at := string(e.Path)
			require.NotContains(t, isFolder, at)
			require.NotContains(t, strings.Split(at, "/"), "..")
			require.True(t, path.Dir(at) == "." || isFolder[path.Dir(at)])
			isFolder[at] = e.Mode>>12&0xf == 4
			return nil
		}, ignoreEntry)
	})
}
