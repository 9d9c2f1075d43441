package repository

import (
	"context"
	"fmt"
	"maps"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// cacheFates are what a power cut may do to each file of the cache.
var cacheFates = []func([]byte) []byte{
	func(data []byte) []byte { return data },
	func([]byte) []byte { return nil },
	func(data []byte) []byte { return data[:len(data)/2] },
	func(data []byte) []byte { clear(data[len(data)/2:]); return data },
}

// The fates take turns from one step to the next. The cache stays the same for several steps, so it meets each of them.
func TestCutAtAnyCallOfABackupOrItsPruneLosesNoBackup(t *testing.T) {
	t.Parallel()
	rounds := 1
	if *exhaustive {
		rounds = len(cacheFates)
	}
	for round := range rounds {
		n := newNode(t)
		n.Retention.Latest = 2
		for i := range byte(2) {
			n.write(fmt.Sprint("stays", i), noise(i, 2500))
			n.write("changes", noise(10+i, 25_000))
			n.backup()
		}
		n.write("changes", noise(20, 25_000))
		before, objects, cache := n.list(), maps.Clone(n.remote.objects), n.Cache

		for step, wasCut := 0, true; wasCut; step++ {
			n.remote.objects, n.Cache = maps.Clone(objects), t.TempDir()
			require.NoError(t, os.CopyFS(n.Cache, os.DirFS(cache)))
			n.remote.lands = step%2 == 1
			n.remote.cutAfter(step / 2)
			_, err := n.tryBackup()
			wasCut = n.remote.reconnect()
			require.Equal(t, wasCut, err != nil, "step %d: %v", step, err)

			after := n.list()
			require.GreaterOrEqual(t, len(after), 2)
			require.Contains(t, after, before[1])
			for _, s := range after {
				require.NoError(t, n.verify(s.ID), "step %d", step)
			}
			fate := (round + step) % len(cacheFates)
			n.eachCacheFile(cacheFates[fate])
			require.NoError(t, n.verify(n.backup().ID), "step %d, fate %d", step, fate)
			n.requireNoLeftovers()
		}
		n.requireRestores(n.list()[1].ID)
	}
}

func (n *node) requireNoLeftovers() {
	needed := map[string]bool{}
	for _, s := range n.list() {
		needed[s.ID.object(summarySuffix)], needed[s.ID.object(manifestSuffix)] = true, true
		for pack := range s.Packs {
			needed[packObject(n.Series, pack)] = true
		}
	}
	require.Len(n.t, n.remote.names(), len(needed))
}

func TestCacheThatIsLostOrHasAFlippedBitGivesAWholeBackup(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.write("file", noise(1, 3000))
	settle()
	n.backup()
	flips := 10
	if *exhaustive {
		flips = 100
	}
	for at := range flips {
		n.eachCacheFile(func(data []byte) []byte { data[at*len(data)/flips] ^= 1; return data })
		require.NoError(t, n.verify(n.backup().ID))
	}
	require.NoError(t, os.RemoveAll(n.Cache))
	n.requireRestores(n.backup().ID)
}

func TestBackupOverALinkThatKeepsFailingSendsNothingTwice(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.write("db", noise(1, 9*quarter))
	for i := range 200 {
		n.write(fmt.Sprint("small/", i), noise(byte(10+i), 1250))
	}
	for n.remote.room = 4*quarter + 1000; n.remote.room < 13*quarter; n.remote.room += 4 * quarter {
		_, err := n.tryBackup()
		require.ErrorIs(t, err, syscall.ENOSPC)
		require.ErrorAs(t, err, new(SendError))
	}
	n.requireRestores(n.backup().ID)
	require.Less(t, n.remote.sent, 14*quarter)
}

// endsAfter is a context that ends once it has been asked so many times.
type endsAfter struct {
	context.Context
	left *int
}

func (c endsAfter) Err() error {
	if *c.left--; *c.left < 0 {
		return context.DeadlineExceeded
	}
	return nil
}

func TestVolumeThatABackupLacksIsNotSentAgain(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	for i := range byte(20) {
		n.write(fmt.Sprint(i), noise(i, 1500))
	}
	settle()
	w, lacking := n.begin(), volume
	require.NoError(t, w.Scan(t.Context(), volume, n.dir))
	require.ErrorIs(t, w.Scan(endsAfter{t.Context(), new(10)}, volume, n.dir), context.DeadlineExceeded)
	lacking.Error = "the pause was too long"
	s, err := n.commit(w, lacking)
	require.NoError(t, err)
	require.Equal(t, 1, s.Lacks)
	require.ErrorContains(t, n.verify(s.ID), "lacks the volume shop/data: the pause was too long")

	s = n.backup()
	require.Less(t, s.Sent, int64(5000))
	n.requireRestores(s.ID)
}

func TestFullDestinationIsFreedOfWhatNoBackupNeeds(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.write("file", noise(1, 100_000))
	n.remote.objects[packObject(n.Series, "left-by-a-cut-prune")] = make([]byte, 100_000)
	n.remote.room = 150_000
	n.backup()
}

func TestRestoreThatIsCutGoesOnAndEndsExact(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.addEveryKind()
	n.write("db", noise(1, 9*quarter))
	s := n.backup()

	for calls, wasCut := 0, true; wasCut; calls++ {
		to := t.TempDir()
		n.remote.cutAfter(calls)
		err := n.tryRestore(s.ID, to)
		if wasCut = n.remote.reconnect(); wasCut {
			require.ErrorIs(t, err, errCut, "after %d calls", calls)
		}
		n.remote.fetched = 0
		require.NoError(t, n.tryRestore(s.ID, to))
		require.Equal(t, n.held[s.ID], describe(t, to), "after %d calls", calls)
		if calls == 4 { // The manifest, the tree and two of the three packs had arrived.
			require.Less(t, int64(n.remote.fetched), s.Sent-quarter)
		}
	}
}

func TestRestoreRewritesDataThatAPowerCutHasLost(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.write("db", noise(1, quarter))
	id := n.backup().ID
	n.dir = n.requireRestores(id)
	n.writeAt("db", quarter/2, make([]byte, 4096))
	require.NoError(t, n.tryRestore(id, n.dir))
	require.Equal(t, n.held[id], describe(t, n.dir))
}
