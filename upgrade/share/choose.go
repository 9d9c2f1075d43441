package share

import (
	"time"
)

const (
	// stallLimit is how long a node waits for a neighbour that makes no progress, or doesn't answer. It outlasts a
	// reboot, because the first node to have a release is also the first to reboot into it.
	stallLimit = 10 * time.Minute
	// maxFailures is how often a copy may break off before its neighbour is given up.
	maxFailures = 3
)

// standing is what a node knows about a neighbour and one release.
type standing struct {
	name string
	// last is the last answer, and changed when that was new. silent is true if the last question had no answer.
	last    answer
	changed time.Time
	silent  bool
	// failures counts the copies that have failed, and failure is why the last one did.
	failures int
	failure  error
}

// choice is a node's next step. With no names, the release must come from its server.
type choice struct {
	copyFrom, waitFor string
	// claim is true if the node must claim the download before it asks again.
	claim bool
}

// choose decides after each round of questions. A node downloads only if it has claimed the release, and has then heard
// of no other claim. So of two nodes that can hear each other, at most one downloads. If both claim at once, the later
// name withdraws.
func choose(own string, neighbours []standing, now time.Time) choice {
	c := choice{claim: true}
	for _, n := range neighbours {
		switch {
		case n.failures >= maxFailures:
		case n.last.Has && !n.silent:
			return choice{copyFrom: n.name}
		case now.Sub(n.changed) >= stallLimit:
		case n.last.Has || n.last.Claims:
			c.waitFor = n.name
			c.claim = c.claim && !n.last.Has && own < n.name
		}
	}
	return c
}
