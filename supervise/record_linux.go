package supervise

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/durable"
)

const (
	recordFormat = 1
	recordSuffix = ".json"
)

// record identifies a service's processes, even after their pids have been reused.
type record struct {
	Format int    `json:"format"`
	BootID string `json:"bootID"`
	// PID is the pid of the first process, which is also the ID of the group.
	PID int `json:"pid"`
	// Started is when that process began, in clock ticks since the boot.
	Started uint64 `json:"started"`
	// Mark is in the environment of the run's processes.
	Mark        string        `json:"mark"`
	StopTimeout time.Duration `json:"stopTimeout"`
}

// records is a folder with a record for each running service.
type records struct{ dir, bootID string }

// claimRecords locks dir until this process exits, so that a second agent can't mistake the first one's services for
// leftovers.
func claimRecords(dir string) (records, error) {
	bootID, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return records{}, err
	}
	if err := durable.MkdirAll(dir); err != nil {
		return records{}, err
	}
	// The descriptor is never closed. Unlike flock's, this lock isn't shared
	// with a child between its fork and its exec.
	fd, err := unix.Open(filepath.Join(dir, "lock"), unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return records{}, fmt.Errorf("locking %s: %w", dir, err)
	}
	if err := unix.FcntlFlock(uintptr(fd), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		unix.Close(fd)
		return records{}, fmt.Errorf("an agent is running already, and has locked %s (%w); "+
			"`ctl status` says how it is doing", dir, err)
	}
	return records{dir, strings.TrimSpace(string(bootID))}, nil
}

func (r records) path(name string) string { return filepath.Join(r.dir, name+recordSuffix) }

func (r records) write(name string, rec record) error {
	rec.Format, rec.BootID = recordFormat, r.bootID
	data, err := json.Marshal(rec)
	if err != nil {
		return err
	}
	return durable.WriteFile(r.path(name), append(data, '\n'), 0o600)
}

// read returns a service's record, or the zero record if it names no process of this boot.
func (r records) read(name string) (record, error) {
	data, err := os.ReadFile(r.path(name))
	if err != nil {
		return record{}, err
	}
	var rec record
	if json.Unmarshal(data, &rec) != nil || rec.BootID != r.bootID || rec.PID <= 1 {
		return record{}, nil
	}
	return rec, nil
}

func (r records) remove(name string) error { return os.Remove(r.path(name)) }

// end ends the recorded run of a service, if there is one.
func (r records) end(name string) error {
	rec, err := r.read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil && rec.PID != 0 {
		slog.Info("ending an earlier run", "service", name, "pid", rec.PID)
		err = rec.end()
	}
	if err != nil {
		return fmt.Errorf("ending the earlier %s: %w", name, err)
	}
	return r.remove(name)
}

// endAll stops every recorded run, the newest first. A run that can't be stopped keeps its record, which prevents only
// that service from starting.
func (r records) endAll() error {
	entries, err := os.ReadDir(r.dir)
	if err != nil {
		return err
	}
	var names []string
	started := map[string]uint64{}
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), recordSuffix); ok {
			rec, _ := r.read(name) // end reports the error.
			names, started[name] = append(names, name), rec.Started
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(started[b], started[a]) })
	for _, name := range names {
		if err := r.end(name); err != nil {
			slog.Error("a service outlives its supervisor", "error", err)
		}
	}
	return nil
}
