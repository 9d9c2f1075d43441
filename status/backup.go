package status

import (
	"fmt"
	"time"
)

// Backup is the state of the backups that leave a node.
type Backup struct {
	Destination string `json:"destination"`
	// LastGood is the start of the last backup that lacks nothing, and ID its name.
	LastGood time.Time `json:"lastGood,omitzero"`
	ID       string    `json:"id,omitempty"`
	// Interval is the schedule's.
	Interval time.Duration `json:"intervalNanoseconds"`
}

// IsOverdue reports whether a whole backup has been missed, and the retries of an hour too.
func (b Backup) IsOverdue(now time.Time) bool { return now.Sub(b.LastGood) > 2*b.Interval+time.Hour }

// Describe gives the age of the last good one.
func (b Backup) Describe(now time.Time) string {
	if b.LastGood.IsZero() {
		return "no good one yet at " + b.Destination
	}
	return fmt.Sprintf("the last good one is %s old, at %s", now.Sub(b.LastGood).Round(time.Second), b.Destination)
}
