package boot

import (
	"os"
	"path/filepath"
	"strings"
)

// ID returns the kernel's name for this boot, which a Node's status shows too.
func ID(root string) (string, error) {
	id, err := os.ReadFile(filepath.Join(root, "/proc/sys/kernel/random/boot_id"))
	return strings.TrimSpace(string(id)), err
}
