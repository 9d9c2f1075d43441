package status

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"monok8s.io/monok8s/supervise"
)

func TestTheScreenFitsWhateverTheReportHolds(t *testing.T) {
	for _, long := range []string{strings.Repeat("word ", 500), strings.Repeat("x", 2000), strings.Repeat("a\n\x1b[2J", 300)} {
		var screen strings.Builder
		Report{
			Node: long, Version: long, Slot: "A", SlotA: long, Upgrade: long, Stick: long, TryLeft: time.Hour,
			Problems: []string{"the cause " + long, long}, Network: Network{Address: long},
			Steps:    []Step{{Name: "Join", State: Running, Error: long}},
			Services: slices.Repeat([]supervise.State{{Name: "kubelet"}}, 50),
		}.WriteScreen(&screen)
		assert.LessOrEqual(t, strings.Count(screen.String(), "\n"), 22, "with the line that asked, and the prompt")
		assert.NotRegexp(t, `.{80}|\x1b`, screen.String())
		assert.Contains(t, screen.String(), "Problem   the cause")
	}
}

func TestDegradedNodeHasBootedOnceItsStepsAreDone(t *testing.T) {
	assert.True(t, Report{Phase: Degraded, Steps: []Step{{State: Done}}}.Booted())
	assert.False(t, Report{Phase: Degraded, Steps: []Step{{State: Done}, {State: Retrying}}}.Booted())
	assert.False(t, Report{Phase: Degraded}.Booted(), "without its agent")
}
