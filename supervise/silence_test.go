package supervise

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestASlowProcessGetsLongerThanAHungOne(t *testing.T) {
	for name, c := range map[string]struct {
		activity func(round uint64) Activity
		want     time.Duration
	}{
		"frozen":                      {func(uint64) Activity { return Activity{} }, time.Minute},
		"frozen on a busy machine":    {func(uint64) Activity { return Activity{MachineBusy: true} }, time.Minute},
		"spinning on an idle machine": {func(n uint64) Activity { return Activity{Work: n, Waiting: true} }, time.Minute},
		"starved of CPU": {
			func(uint64) Activity { return Activity{Waiting: true, MachineBusy: true} }, 5 * time.Minute,
		},
		"working on a busy machine": {func(n uint64) Activity { return Activity{Work: n, MachineBusy: true} }, 260 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			var silence Silence
			for round, hung := uint64(0), false; !hung; round++ {
				asked := time.Now()
				time.Sleep(AskEvery)
				hung = silence.Missed(7, asked, c.activity(round))
			}
			assert.Equal(t, c.want, silence.Lasted(), name)
		})
	}
}

func TestSilenceEndsWithAnAnswerOrANewProcessAndIgnoresAPauseOfTheAsker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var silence Silence
		miss := func(pid int) bool {
			asked := time.Now()
			time.Sleep(time.Hour)
			return silence.Missed(pid, asked, Activity{})
		}
		assert.False(t, miss(7))
		assert.False(t, miss(8))
		silence.Answered()
		assert.False(t, miss(8))
		assert.True(t, miss(8))
	})
}
