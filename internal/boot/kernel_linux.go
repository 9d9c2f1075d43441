package boot

import (
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// ID returns the kernel's name for this boot, which a Node's status shows too.
func ID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
}

// Uptime returns the time since the kernel started. Setting the clock doesn't move it.
func Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // Every kernel that Go runs on has this clock.
	return time.Duration(now.Nano())
}
