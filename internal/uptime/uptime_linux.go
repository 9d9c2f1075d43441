// Package uptime reads the clock that counts from the kernel's start. Deadlines that must survive both a change of
// the date and a restart of the agent use it.
package uptime

import (
	"time"

	"golang.org/x/sys/unix"
)

// Now returns the time since the kernel started. Setting the date does not change it.
func Now() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // Every kernel that Go runs on has this clock.
	return time.Duration(now.Nano())
}
