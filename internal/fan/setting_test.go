package fan

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzNoCurveStopsTheFan(f *testing.F) {
	f.Add([]byte(`{"controller": "emc2305", "minPWM": 77, "lowCelsius": 50, "fullCelsius": 75}`), 60_000)
	f.Fuzz(func(t *testing.T, data []byte, millidegrees int) {
		s, err := Parse(data)
		if err != nil {
			return
		}
		celsius := float64(millidegrees) / 1000
		require.Positive(t, s.Speed(celsius))
		require.LessOrEqual(t, s.Speed(celsius), s.Speed(celsius+1))
		require.Equal(t, FullSpeed, s.Speed(max(celsius, 90)))
	})
}
