//go:build linux

package machine_test

import (
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/machine"
	"monok8s.io/monok8s/node/nodetest"
	"monok8s.io/monok8s/status"
)

func TestSpareRoomIsReleasedPieceByPieceAndTakenAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := nodetest.Install(t, nodetest.Options{})
		h := m.Host()
		(&machine.SpareRoom{Host: h, Linux: m.Kernel}).Watch()
		piecesAfter := func(wait time.Duration, usedPercent int64) int {
			m.Kernel.UsedPercent.Store(usedPercent)
			time.Sleep(wait)
			pieces, err := filepath.Glob(m.Path(paths.SpareRoom + "/*"))
			require.NoError(t, err)
			return len(pieces)
		}
		assert.Equal(t, 4, piecesAfter(time.Minute, 10))
		assert.Equal(t, 4, piecesAfter(time.Minute, 99))
		assert.Equal(t, 3, piecesAfter(time.Minute, 100), "the pod that fills the disk must not get all of it")
		assert.Equal(t, 2, piecesAfter(2*time.Minute, 100))
		assert.Equal(t, status.RoomReleased, h.Actions.All()[0].Reason)
		assert.Equal(t, 2, piecesAfter(time.Hour, 93), "taking it back would bring the node close to evictions")
		assert.Equal(t, 4, piecesAfter(time.Minute, 80))

		m.Kernel.UsedInodesPercent.Store(100)
		assert.Equal(t, 3, piecesAfter(time.Minute, 10), "many small files fill a disk too")
	})
}
