package etcd

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/kubeadm/state"
)

// restoredRevision returns the revision that a snapshot gets.
func restoredRevision(t *testing.T, disk state.Root, snapshot int64) int64 {
	bump, err := Restore{Root: disk, Run: func(context.Context, command.Command) ([]byte, error) {
		return fmt.Appendf(nil, `{"hash": 1, "revision": %d}`, snapshot), nil
	}}.revisionBump(t.Context(), "etcdutl")
	require.NoError(t, err)
	assert.GreaterOrEqual(t, bump, int64(revisionStep))
	return snapshot + bump
}

// writes is far more than a cluster makes between two restores.
const writes = 100_000_000

func TestEachRestorePassesTheRevisionsOfTheEarlierOnesAlsoOnABlankDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(revisionEpoch.AddDate(1, 0, 0)))
		last := int64(500)
		for _, ofTheLast := range []bool{false, false, true, false} {
			time.Sleep(5 * time.Minute)
			snapshot := int64(500)
			if ofTheLast {
				snapshot = last + 500
			}
			next := restoredRevision(t, state.Root(t.TempDir()), snapshot)
			assert.Greater(t, next, last+writes)
			last = next
		}
	})
}

func TestWithAClockThatIsBehindEachRestorePassesThoseOnTheSameDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := state.Root(t.TempDir())
		first := restoredRevision(t, disk, 7*revisionStep+500)
		assert.Greater(t, restoredRevision(t, disk, 500), first+writes)
	})
}
