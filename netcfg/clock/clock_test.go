//go:build linux

package clock

import (
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/netcfg/clock/ntptest"
)

func TestTheFloorIsTheLaterOfTheBuildAndTheSavedTime(t *testing.T) {
	const golden = "testdata/clock-1.json"
	saved, file := time.Date(2027, 3, 4, 5, 6, 7, 0, time.UTC), filepath.Join(t.TempDir(), "clock.json")
	require.NoError(t, Save(file, saved))
	written, _ := os.ReadFile(file)
	want, err := os.ReadFile(golden)
	require.NoError(t, err)
	assert.Equal(t, want, written)

	assert.Equal(t, saved, Floor(golden, "2026-05-01T00:00:00Z"))
	assert.Equal(t, 2028, Floor(golden, "2028-05-01T00:00:00Z").Year())
	assert.Equal(t, 2026, Floor("clock.go", "2026-05-01T00:00:00Z").Year(), "a damaged file")
	assert.True(t, Floor("missing", "unknown").IsZero())
}

func server(t *testing.T, ahead time.Duration) string {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	go ntptest.Serve(conn, func() time.Time { return time.Now().Add(ahead) })
	return conn.LocalAddr().String()
}

func TestOneWrongServerDoesNoHarm(t *testing.T) {
	const year = 365 * 24 * time.Hour
	right, future, past, built := server(t, time.Hour), server(t, 5*year), server(t, -5*year), time.Now().Add(-year)
	for _, servers := range [][]string{{right}, {future, right}, {past, right}, {future, right, server(t, -time.Minute)}} {
		reading, err := Ask(t.Context(), servers, built)
		require.NoError(t, err)
		assert.Equal(t, right, reading.Server)
		assert.InDelta(t, 60, reading.Offset.Minutes(), 1)
	}
	_, err := Ask(t.Context(), []string{past}, built)
	assert.ErrorContains(t, err, "before the release was built")
}
