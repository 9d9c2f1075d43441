package repository

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPruningFreesOldDataAndLeavesOtherSeries(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.Series = "box-10"
	other := n.backup()

	n.Series, n.Retention.Latest = "box-1", 1
	n.write("stays", noise(1, 10_000))
	n.write("shrinks", noise(2, 3*quarter))
	n.backup()
	n.write("shrinks", nil)
	n.backup()
	last := n.backup() // This one leaves the pack that is mostly dead.

	require.Equal(t, []Summary{last, other}, n.list())
	require.Less(t, n.remote.size(), 15_000)
	n.requireRestores(last.ID)
	n.requireRestores(other.ID)
}
