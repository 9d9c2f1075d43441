package drivers

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/sysfs"
)

// maxProblems keeps a driver that asks for ever new files from filling the memory.
const maxProblems = 20

var problemsLock sync.Mutex

// Problems returns what has gone wrong with drivers in this boot of the machine at root.
func Problems(root string) []string {
	return strings.FieldsFunc(sysfs.Text(root, paths.DriverProblems), func(r rune) bool { return r == '\n' })
}

// AddProblem adds to Problems, unless it is there already. Only init calls it.
func AddProblem(root string, problem error) error {
	problemsLock.Lock()
	defer problemsLock.Unlock()
	all, line := Problems(root), strings.Join(strings.Fields(problem.Error()), " ")
	if slices.Contains(all, line) || len(all) >= maxProblems {
		return nil
	}
	text := strings.Join(append(all, line), "\n") + "\n"
	return durable.WriteFile(filepath.Join(root, paths.DriverProblems), []byte(text), 0o644)
}

// firmwareFailure is the message of the kernel's firmware loader. It has none for a file that a driver calls optional.
var firmwareFailure = regexp.MustCompile(`(\S+) (\S+): Direct firmware load for (\S+) failed`)

// MissingFirmware returns an error if a line of the kernel's log says that a driver didn't get its firmware.
func MissingFirmware(line string) error {
	found := firmwareFailure.FindStringSubmatch(line)
	if found == nil {
		return nil
	}
	return fmt.Errorf("the driver %s lacks the firmware %s for %s", found[1], found[3], found[2])
}
