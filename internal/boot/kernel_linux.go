package boot

import (
	"os"
	"strings"
)

// ID returns the kernel's name for this boot, which a Node's status shows too.
func ID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
}
