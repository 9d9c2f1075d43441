//go:build linux

package pid1

import (
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/image/manifest"
)

// preload reads a program into the page cache. A starting Go program touches most of its file out of order, which
// takes several times as long as one sequential read.
func preload(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	for {
		// Unlike a read, this copies nothing.
		switch n, err := unix.Sendfile(int(null.Fd()), int(file.Fd()), nil, 1<<30); {
		case err == unix.EINTR:
		case err != nil:
			return fmt.Errorf("reading %s: %w", path, err)
		case n == 0:
			return nil
		}
	}
}

// preloadRuntime preloads the container runtime. It ignores errors, because the agent reports a missing or damaged
// runtime.
func preloadRuntime(release manifest.Manifest) {
	runtime, err := cri.Named(release.Runtime)
	if err != nil || release.Kubernetes == nil {
		return
	}
	for _, program := range runtime.Programs() {
		if path, err := exec.LookPath(program); err == nil {
			_ = preload(path)
		}
	}
}
