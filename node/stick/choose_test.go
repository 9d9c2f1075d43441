//go:build linux

package stick

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade"
)

func release(v string) manifest.Manifest {
	return manifest.Manifest{
		Version: version.MustParse(v), Board: "uefi-amd64", Verity: &manifest.Verity{RootHash: "abcd"},
		Kubernetes: new(manifest.Kubernetes),
	}
}

func TestOnlyANewerReleaseThatHasNotBeenTriedIsTaken(t *testing.T) {
	running, failed, rebuilt, foreign := release("v1.36.3"), release("v1.36.4"), release("v1.36.4"), release("v1.36.5")
	rebuilt.Verity.RootHash, foreign.Board = "ef01", "raspberry-pi-4"
	history := trials{}.with(idOf(failed), upgrade.Attempt{Phase: upgrade.RolledBack, Reason: "it hung"})
	for _, taken := range []manifest.Manifest{release("v1.36.3-r1"), release("v1.37.0"), rebuilt} {
		assert.Nil(t, passOver(taken, running, history), taken.Version)
	}
	for want, offered := range map[string]manifest.Manifest{
		"is running already": running, "is older": release("v1.36.2"), "raspberry-pi-4": foreign,
		"rolled back: it hung": failed, "needs a release of v1.37 first": release("v1.38.0"),
	} {
		why := passOver(offered, running, history)
		require.NotNil(t, why, want)
		assert.Contains(t, why.text, want)
	}
}

func TestOnlyAnAttemptThatTouchedTheRunningSystemCounts(t *testing.T) {
	armed := trials{}.with("a", upgrade.Attempt{Phase: upgrade.OnTrial})
	for attempt, counts := range map[upgrade.Attempt]bool{
		{Phase: upgrade.Interrupted}: false, {Phase: upgrade.Staged}: false, {Phase: upgrade.Rejected}: false,
		{Phase: upgrade.Failed, Queued: true}: false, {Phase: upgrade.Failed, HandOvers: 3}: true,
		{Phase: upgrade.Upgrading}: true, {Phase: upgrade.OnTrial}: true, {Phase: upgrade.RolledBack}: true,
	} {
		_, found := armed.with("a", attempt).find("a")
		assert.Equal(t, counts, found, "%s", attempt)
	}
	for i := range 2 * maxTrials {
		armed = armed.with(releaseID(fmt.Sprint(i)), upgrade.Attempt{Phase: upgrade.Committed})
	}
	assert.Len(t, armed.Tried, maxTrials)
}

func TestFormat1OfTheTrialsStaysAsItIs(t *testing.T) {
	history := trials{}.with("0123456789abcdef", upgrade.Attempt{
		Phase: upgrade.RolledBack, Version: version.MustParse("v1.36.3-r1"), Reason: "it hung",
	})
	next := release("v1.36.3-r2")
	attempt := upgrade.Attempt{Order: newOrderKey(idOf(next)), Phase: upgrade.Committed, Version: next.Version, Slot: "B"}
	id, fromStick := releaseOf(attempt)
	require.True(t, fromStick)
	path := filepath.Join(t.TempDir(), "trials")
	require.NoError(t, history.with(id, attempt).write(path))
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	want, err := os.ReadFile("testdata/trials-v1.json")
	require.NoError(t, err)
	assert.Equal(t, string(want), string(got))
}

func TestOnlyPlainFilesInTheTopFolderAreReleases(t *testing.T) {
	dir := t.TempDir()
	create := func(name string) { require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o644)) }
	for _, name := range []string{"a.img.zst", "B.IMG.ZST", "._a.img.zst", "notes.txt"} {
		create(name)
	}
	require.NoError(t, os.Symlink("/etc/passwd", dir+"/link.img.zst"))
	require.NoError(t, os.Mkdir(dir+"/folder.img.zst", 0o755))
	names, err := releaseFiles(dir)
	require.NoError(t, err)
	assert.Equal(t, []string{"B.IMG.ZST", "a.img.zst"}, names)

	for i := range maxReleases {
		create(fmt.Sprint(i, releaseSuffix))
	}
	_, err = releaseFiles(dir)
	assert.ErrorContains(t, err, "more than 32 releases")
}
