//go:build linux

package pid1

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"monok8s.io/monok8s/supervise"
)

func TestOnlyAnAgentThatStaysSilentOnACommittedSlotIsKilled(t *testing.T) {
	for name, c := range map[string]struct {
		silentFor time.Duration
		trial     bool
		want      string
	}{
		"a pause": {silentFor: 45 * time.Second},
		"a trial": {silentFor: time.Hour, trial: true},
		"a hang":  {silentFor: time.Hour, want: "the agent had not answered for 1m0s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			start, killed := time.Now(), ""
			agentWatch{
				ask: func(context.Context) error {
					if time.Since(start) < c.silentFor {
						return errors.New("no answer")
					}
					return nil
				},
				activity: func(int) supervise.Activity { return supervise.Activity{} },
				onTrial:  func() bool { return c.trial },
				kill:     func(why string) { killed = why },
			}.run(ctx, 7)
			assert.Equal(t, c.want, killed, name)
		})
	}
}
