package schedule

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var refused = map[string]string{
	"": "is not", "daily": "is not", "* * * *": "is not", "0 0 30 2 *": "is not", "TZ=UTC": "is not",
	"CRON_TZ=Asia/Tokyo 0 0 * * *": "is not", "59s": "too often", "-1h": "too often", "@every 1s": "too often",
}

func TestBadScheduleIsRefused(t *testing.T) {
	for text, cause := range refused {
		_, err := Parse(text)
		assert.ErrorContains(t, err, cause, text)
	}
}

func TestBackupIsDue(t *testing.T) {
	last := time.Date(2026, 1, 2, 2, 30, 0, 0, time.UTC).In(time.FixedZone("east", 9*3600))
	for _, c := range []struct {
		text  string
		after time.Duration
		due   bool
	}{
		{Default, 24*time.Hour - time.Second, false},
		{Default, 24 * time.Hour, true},
		{"1m", time.Minute, true},
		{"0 3 * * *", 29 * time.Minute, false},
		{"0 3 * * *", 30 * time.Minute, true},
		{"0 3 * * *", 5 * time.Hour, true}, // The node was off at three.
		{Default, -time.Minute, false},
		{Default, -2 * time.Hour, true}, // The clock was corrected.
	} {
		s, err := Parse(c.text)
		require.NoError(t, err)
		assert.Equal(t, c.due, s.IsDue(last, last.Add(c.after)), "%s after %s", c.text, c.after)
		assert.True(t, s.IsDue(time.Time{}, last))
	}
}

func TestIntervalSpansAWeekend(t *testing.T) {
	s, err := Parse("0 3 * * 1-5")
	require.NoError(t, err)
	require.Equal(t, 72*time.Hour, s.Interval(time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)))
}

func FuzzParse(f *testing.F) {
	for text := range refused {
		f.Add(text)
	}
	for _, text := range []string{Default, "30 2 * * *", "*/15 1-5 ? jan,feb mon", "0 0 29 2 *", "@weekly"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := Parse(text); err == nil {
			now := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
			require.False(t, s.IsDue(now, now))
			require.GreaterOrEqual(t, s.Interval(now), time.Minute)
		}
	})
}
