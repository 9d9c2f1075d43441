package recovery

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestEachRebootInARowWaitsTwiceAsLongUpToADay(t *testing.T) {
	for reboots, hours := range []time.Duration{0, 1, 2, 4, 8, 16, 24, 24} {
		assert.Equal(t, hours*time.Hour, rebootWait(reboots, 0), reboots)
	}
	assert.Equal(t, time.Minute, rebootWait(1, 59*time.Minute))
	assert.Zero(t, rebootWait(1, 2*time.Hour))
}
