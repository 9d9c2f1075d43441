package image

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// modelDisk takes its time in a synctest bubble.
type modelDisk struct {
	sync      time.Duration
	perSecond int
	cached    int
	bursts    []time.Duration
}

func (d *modelDisk) write(part []byte, _ int64) error {
	d.cached += len(part)
	return nil
}

func (d *modelDisk) flush() error {
	took := d.sync + time.Duration(d.cached)*time.Second/time.Duration(d.perSecond)
	d.cached, d.bursts = 0, append(d.bursts, took)
	time.Sleep(took)
	return nil
}

// fill writes 64 batches, and returns the share of the time that the disk was busy.
func (d *modelDisk) fill(t *testing.T, p *pacer) float64 {
	d.bursts = nil
	start, batch := time.Now(), make([]byte, batchSize)
	for range 64 {
		require.NoError(t, p.write(t.Context(), batch, d.write, d.flush))
	}
	var busy time.Duration
	for _, took := range d.bursts {
		busy += took
	}
	return float64(busy) / float64(time.Since(start))
}

func calibrated(t *testing.T, profile Profile, d *modelDisk) *pacer {
	p, err := profile.pacer()
	require.NoError(t, err)
	require.NoError(t, p.calibrate(t.Context(), d.flush))
	return p
}

func TestBurstsFitTheDisk(t *testing.T) {
	for name, d := range map[string]modelDisk{
		"eMMC":    {sync: 5 * time.Millisecond, perSecond: 60 << 20},
		"SD card": {sync: 30 * time.Millisecond, perSecond: 10 << 20},
		"SSD":     {sync: time.Millisecond, perSecond: 400 << 20},
	} {
		for profile, want := range map[Profile]struct{ slack, busy float64 }{Balanced: {3, 0.5}, Safe: {1.5, 1.0 / 12}} {
			synctest.Test(t, func(t *testing.T) {
				assert.InDelta(t, want.busy, d.fill(t, calibrated(t, profile, &d)), 0.02, "%s, %s", name, profile)
				// The longest burst is close to what is allowed, from either side.
				assert.InEpsilon(t, want.slack, float64(slices.Max(d.bursts))/float64(d.sync), 0.05, "%s, %s", name, profile)
			})
		}
	}
}

func TestPaceFollowsADiskThatOthersSlowDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := modelDisk{sync: 5 * time.Millisecond, perSecond: 60 << 20}
		p := calibrated(t, Balanced, &d)
		d.fill(t, p)
		alone := len(d.bursts)
		d.sync *= 10
		d.fill(t, p)
		assert.Equal(t, leastBurst, p.burst)
		d.sync /= 10
		d.fill(t, p)
		assert.InEpsilon(t, alone, len(d.bursts), 0.1)
	})
}

func TestRestEndsWhenTheFlashIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := modelDisk{sync: time.Minute, perSecond: 1 << 20}
		p := calibrated(t, Safe, &d)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		assert.ErrorIs(t, p.write(ctx, make([]byte, batchSize), d.write, d.flush), context.Canceled)
	})
}

func TestEveryProfileFlashesTheSameBytes(t *testing.T) {
	old, r := noise(1, 3<<20), pack(t, noise(1, 5<<20+5), nil)
	for _, profile := range []Profile{Fast, Balanced, Safe} {
		got := flashed(t, FlashOptions{Source: r.path, Profile: profile, Reuse: []Extent{{Path: writeFile(t, old)}}}, r.raw)
		assert.NotZero(t, got.Reused)
	}
}

func TestLittleIsUnderWayWhateverAnIndexClaims(t *testing.T) {
	for _, size := range []int64{1, longestCut, maxChunkSize} {
		assert.LessOrEqual(t, int64(depthFor(size, nil))*size, int64(8<<20), size)
		assert.Equal(t, 1, depthFor(size, &pacer{}), size)
	}
}
