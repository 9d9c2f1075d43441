package disk

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"monok8s.io/monok8s/internal/durable"
)

// scratchFolders lists where a slot may be unpacked, best first. A recovery
// system may have no /tmp, or a small one.
func (t *target) scratchFolders() []string {
	if !t.device {
		return []string{filepath.Dir(t.Name())}
	}
	if chosen := os.Getenv("TMPDIR"); chosen != "" {
		return []string{chosen}
	}
	return []string{"/tmp", "/var/tmp", "/dev/shm", "."}
}

// makeScratch makes a folder in the first of parents that has room.
func makeScratch(parents []string, need int64) (string, error) {
	var problems []error
	for _, parent := range parents {
		dir, err := makeScratchIn(parent, need)
		if err == nil {
			return dir, nil
		}
		problems = append(problems, fmt.Errorf("  %s: %w", parent, err))
	}
	return "", fmt.Errorf("it takes %d MiB to check the release before the disk is touched; "+
		"make room, or for a device set TMPDIR to a folder that has it:\n%w",
		roundUp(need, mib)/mib, errors.Join(problems...))
}

func makeScratchIn(parent string, need int64) (string, error) {
	if free := durable.Room(parent); free < need {
		return "", fmt.Errorf("only %d MiB are free", free/mib)
	}
	return os.MkdirTemp(parent, ".monok8s-install")
}
