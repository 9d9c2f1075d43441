// Package recovery notices a service that has hung, and cures it. It restarts the service, then the agent, and at
// last the machine.
package recovery

import (
	"time"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/status"
)

const (
	// remembered is how long a restart counts as having not helped, if the same service hangs again.
	remembered = 30 * time.Minute
	// serviceRestarts is how often a service is restarted before the agent is.
	serviceRestarts = 2
	// agentHangs is how often the agent itself may hang before the machine reboots.
	agentHangs = 3
	// wellFor is how long a boot must last for the next reboot to need no wait.
	wellFor = 24 * time.Hour
)

// rebootBackoff is how long a boot must last before another reboot. It is uptime, so no wrong clock shortens it.
var rebootBackoff = retry.Backoff{First: time.Hour, Max: wellFor}

// history is what has been tried for one service, within the time that is remembered.
type history struct{ serviceRestarts, agentRestarts int }

// next returns the mildest cure that has not failed yet.
func (h history) next() status.Reason {
	switch {
	case h.agentRestarts > 0:
		return status.Rebooted
	case h.serviceRestarts >= serviceRestarts:
		return status.AgentRestarted
	}
	return status.ServiceRestarted
}

// rebootWait returns how much longer the machine must run, after so many reboots in a row.
func rebootWait(reboots int, uptime time.Duration) time.Duration {
	if reboots == 0 {
		return 0
	}
	return max(0, rebootBackoff.Delay(reboots)-uptime)
}
