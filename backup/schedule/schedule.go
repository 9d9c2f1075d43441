// Package schedule says when a backup is due.
package schedule

import (
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// Default is the schedule of a config that has none.
const Default = "24h"

// Schedule is a parsed spec.backup.schedule.
type Schedule struct{ cron.Schedule }

// Parse reads a duration, or the five fields of a crontab in UTC.
func Parse(text string) (s Schedule, err error) {
	if every, err := time.ParseDuration(text); err == nil {
		s.Schedule = cron.Every(every)
	} else if !strings.Contains(text, "TZ=") { // The library panics on a zone without fields.
		s.Schedule, _ = cron.ParseStandard("CRON_TZ=UTC " + text) // The error below is clearer.
	}
	if s.Schedule == nil || s.Next(time.Unix(0, 0)).IsZero() {
		return s, fmt.Errorf(`%.60q is not a duration like 6h, or a time in UTC like "30 2 * * *"`, text)
	}
	if s.Interval(time.Unix(0, 0)) < time.Minute {
		return s, fmt.Errorf("%q is too often; the least is 1m", text)
	}
	return s, nil
}

// Interval returns the time from a backup until the next one is due, or between the two after it if that is longer.
func (s Schedule) Interval(last time.Time) time.Duration {
	next := s.Next(last)
	return max(next.Sub(last), s.Next(next).Sub(next))
}

// IsDue also counts a time that the node was off for, and a last backup that lies in the future of a corrected clock.
func (s Schedule) IsDue(last, now time.Time) bool {
	return last.IsZero() || !s.Next(last).After(now) || last.Sub(now) > time.Hour
}
