package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"
	_ "time/tzdata" // Neither a node nor the controller's image has the zones.

	"monok8s.io/monok8s/api/v1alpha1"
)

// windowClosed returns nil while turns may start, and otherwise a blocker that says when the window opens.
func windowClosed(w *v1alpha1.Window, now time.Time) (*blocker, error) {
	if w == nil {
		return nil, nil
	}
	zone, err := time.LoadLocation(w.TimeZone)
	if err != nil || w.TimeZone == "Local" {
		return nil, fmt.Errorf("%q is not a time zone; write one like Europe/Berlin or UTC", w.TimeZone)
	}
	const clock = "15:04"
	start, startErr := time.Parse(clock, cmp.Or(w.Start, "00:00"))
	end, endErr := time.Parse(clock, cmp.Or(w.End, "00:00"))
	if startErr != nil || endErr != nil {
		return nil, fmt.Errorf("%q to %q is not a span like 02:00 to 05:00", w.Start, w.End)
	}
	year, month, today := now.In(zone).Date()
	// Yesterday's window may still be open.
	for day := today - 1; day <= today+7; day++ {
		if noon := time.Date(year, month, day, 12, 0, 0, 0, zone); len(w.Days) > 0 &&
			!slices.Contains(w.Days, noon.Format("Mon")) {
			continue
		}
		lastDay := day
		if !end.After(start) {
			lastDay++
		}
		opens := time.Date(year, month, day, start.Hour(), start.Minute(), 0, 0, zone)
		switch closes := time.Date(year, month, lastDay, end.Hour(), end.Minute(), 0, 0, zone); {
		case now.Before(opens):
			return newBlocker(reasonWaitingForWindow, "turns wait for the window, which opens on %s",
				opens.Format("Mon 2006-01-02 at 15:04 MST")), nil
		case now.Before(closes):
			return nil, nil
		}
	}
	return nil, fmt.Errorf("%q has no day like Mon or Sat", w.Days)
}
