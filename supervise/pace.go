package supervise

import (
	"time"

	"monok8s.io/monok8s/internal/retry"
)

// steadyRun is how long a program must run for its restart backoff to be reset.
const steadyRun = time.Minute

var restartBackoff = retry.Backoff{First: 200 * time.Millisecond, Max: 30 * time.Second}

// Pace spaces out the restarts of one program. The zero Pace is ready to use.
type Pace struct{ failures int }

// Next returns the pause before the next start, given how long the last run was.
func (p *Pace) Next(ran time.Duration) time.Duration {
	if ran >= steadyRun {
		p.failures = 0
	}
	p.failures++
	return restartBackoff.Delay(p.failures)
}
