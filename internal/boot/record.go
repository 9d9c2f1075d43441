// Package boot is how other processes talk to PID 1: they read its record of this boot, and ask it to end the boot.
package boot

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/jsonfile"
	"monok8s.io/monok8s/internal/paths"
)

const recordFormat = 1

// Record describes this boot as it began. A later commit doesn't change it.
type Record struct {
	Slot     bootenv.Slot      `json:"slot"`
	Trial    bool              `json:"trial"`
	Manifest manifest.Manifest `json:"manifest"`
	Disk     disk.Layout       `json:"disk"`
	// Verity is true if the kernel checks each read of the slot. Otherwise the slot was hashed once, before it was
	// mounted.
	Verity bool `json:"verity"`
	// DataError, if set, is why a tmpfs replaces the data partition.
	DataError string         `json:"dataError,omitempty"`
	Notes     []bootenv.Note `json:"notes,omitempty"`
	// Watchdog is true if PID 1 feeds a watchdog. WatchdogReset is true if the watchdog ended the last boot.
	Watchdog      bool `json:"watchdog,omitempty"`
	WatchdogReset bool `json:"watchdogReset,omitempty"`
	// WatchdogInSoftware is true if that watchdog is only a timer of the kernel.
	WatchdogInSoftware bool `json:"watchdogInSoftware,omitempty"`
}

type storedRecord struct {
	Format int `json:"format"`
	Record
}

// Read returns this boot's record, or nil if ctl isn't this machine's init.
func Read() (*Record, error) { return ReadFile(paths.BootRecord) }

// ReadFile returns the record that WriteFile stored, or nil if there is no file.
func ReadFile(path string) (*Record, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var stored storedRecord
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if stored.Format != recordFormat {
		return nil, fmt.Errorf("%s has format %d, and this ctl reads only %d", path, stored.Format, recordFormat)
	}
	return &stored.Record, nil
}

// WriteFile stores the record. PID 1 does so at paths.BootRecord.
func (r Record) WriteFile(path string) error {
	return jsonfile.Write(path, storedRecord{recordFormat, r}, 0o644)
}

// Env returns the content of paths.BootStateEnv, for users' scripts.
func (r Record) Env() []byte {
	return fmt.Appendf(nil, "MKS_SLOT=%s\nMKS_VERSION=%s\nMKS_TRIAL=%t\n", r.Slot, r.Manifest.Version, r.Trial)
}
