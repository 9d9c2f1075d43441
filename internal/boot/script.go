package boot

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"monok8s.io/monok8s/internal/paths"
)

// ErrNoScript means that the running system is not a release with a boot script.
var ErrNoScript = errors.New("this system carries no boot script")

// Script returns the running release's boot script, and the kernel's command line, which says what script booted it.
func Script(root string) (script []byte, commandLine string, err error) {
	script, err = os.ReadFile(filepath.Join(root, paths.BootScript))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, "", ErrNoScript
	} else if err != nil {
		return nil, "", err
	}
	line, err := os.ReadFile(filepath.Join(root, "/proc/cmdline"))
	return script, string(line), err
}
