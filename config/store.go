package config

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/durable"
)

const storeFormat = 1

// record is the stored format. It is one file, so that one rename replaces all of it. Unknown fields are ignored,
// because a newer release may have written them.
type record struct {
	Format int `json:"format"`
	// AppliedOver is set if Config didn't come from the boot files. It is their
	// fingerprint at the time, and Config stays in force while they match it.
	AppliedOver string `json:"appliedOver,omitempty"`
	// AlsoOver is a second such fingerprint.
	AlsoOver string                 `json:"alsoOver,omitempty"`
	Config   *v1alpha1.MonoKSConfig `json:"config"`
	// Until is the uptime at which a config that is only being tried is undone.
	Until time.Duration `json:"until,omitempty"`
}

// Store stores the config in force.
type Store struct {
	// Dir is the folder that holds it.
	Dir string
	// Admit, if set, may refuse a config that differs from the one in force.
	Admit func(v1alpha1.MonoKSConfigSpec) error
	// TryFile holds a config that is being tried. It must be on a tmpfs, so that a reboot undoes the try.
	TryFile string
}

// Choice is the config that a boot runs with.
type Choice struct {
	Config *v1alpha1.MonoKSConfig
	// Refused says why the files aren't in force, if they should be.
	Refused error
}

// ErrDeferred is Choice.Refused for valid files that a trial boot has left for a later boot.
var ErrDeferred = errors.New("the config files have changed, and take effect at the first boot after this trial")

// Choose puts the boot files in force if it can, and otherwise falls back on
// the last good config. It fails only if there is none. With readOnly, as on a trial
// boot, it prefers the config in force and writes nothing.
func (s Store) Choose(files []File, readOnly bool) (Choice, error) {
	// Valid files must be able to replace a damaged record.
	old, readErr := readRecord(s.path())
	if readErr != nil {
		slog.Warn("the config in force can't be read, so only the config files are used", "err", readErr)
	}
	if old.Config != nil && slices.Contains([]string{old.AppliedOver, old.AlsoOver}, fingerprint(files)) {
		return Choice{Config: old.Config}, nil
	}
	config, err := Load(files...)
	changed := err == nil && !same(config, old.Config)
	if changed {
		err = s.admit(files, config, old.Config)
	}
	if err == nil && changed && readOnly && old.Config != nil {
		err = ErrDeferred
	}
	if err == nil && !readOnly && (changed || old.AppliedOver != "") {
		if err = writeRecord(s.path(), record{Format: storeFormat, Config: config}); err != nil && old.Config == nil {
			// A full disk must not keep the node off the network.
			slog.Warn("running with a config that isn't saved", "err", err)
			err = nil
		}
	}
	switch {
	case err == nil:
		return Choice{Config: config}, nil
	case old.Config == nil:
		return Choice{}, errors.Join(err, readErr)
	}
	return Choice{Config: old.Config, Refused: err}, nil
}

func (s Store) admit(files []File, next, old *v1alpha1.MonoKSConfig) error {
	// An accidentally emptied file must not reset a working node to the defaults.
	if i := slices.IndexFunc(files, File.empty); i >= 0 && old != nil {
		return fmt.Errorf("%s: %w", printable(files[i].Name), errEmpty)
	}
	if s.Admit == nil {
		return nil
	}
	return s.Admit(*next.Spec.DeepCopy())
}

// Current returns the config in force, or nil if there has never been one.
func (s Store) Current() (*v1alpha1.MonoKSConfig, error) {
	r, err := readRecord(s.path())
	return r.Config, err
}

func (s Store) path() string { return filepath.Join(s.Dir, "config.json") }

// readRecord reads a stored config. It doesn't validate it, because a release with stricter rules must still boot with
// the config in force.
func readRecord(path string) (record, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return record{}, nil
	} else if err != nil {
		return record{}, fmt.Errorf("reading the config in force: %w", err)
	}
	var r record
	err = json.Unmarshal(data, &r)
	switch {
	case r.Format > storeFormat:
		return record{}, fmt.Errorf("%s has format %d, from a newer release; good config files will replace it",
			path, r.Format)
	case err != nil || r.Format != storeFormat || r.Config == nil:
		// The decoder's message could quote a secret.
		return record{}, fmt.Errorf("%s is damaged; good config files will replace it", path)
	}
	// An older release wrote nothing for the fields that it didn't have.
	setDefaults(r.Config)
	return r, nil
}

func writeRecord(path string, r record) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		err = durable.WriteFile(path, append(data, '\n'), 0o600)
	}
	if err != nil {
		return fmt.Errorf("saving the new config: %w", err)
	}
	return nil
}

func same(a, b *v1alpha1.MonoKSConfig) bool {
	first, firstErr := json.Marshal(a)
	second, secondErr := json.Marshal(b)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}

// fingerprint is part of the stored format. It hashes the files' bytes, because their meaning may differ between
// releases.
func fingerprint(files []File) string {
	hash := sha256.New()
	for _, f := range sortedByName(files) {
		fmt.Fprintf(hash, "%x %s\n", sha256.Sum256(f.Data), f.Name)
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}
