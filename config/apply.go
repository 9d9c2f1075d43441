package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
)

// ErrNotTrying means that there is nothing to confirm.
var ErrNotTrying = errors.New("no config is being tried; " +
	"if one was, its time ran out or the node rebooted, and it is undone")

// Apply puts config in force until the boot files differ from the given ones. It ends any try.
func (s Store) Apply(config *v1alpha1.MonoKSConfig, bootFiles []File) error {
	if err := writeRecord(s.path(),
		record{Format: storeFormat, AppliedOver: fingerprint(bootFiles), Config: config}); err != nil {
		return err
	}
	return s.endTry()
}

// Try saves config as the one that is being tried, until the given uptime.
func (s Store) Try(config *v1alpha1.MonoKSConfig, until time.Duration) error {
	return writeRecord(s.TryFile, record{Format: storeFormat, Config: config, Until: until})
}

// Tried returns the config that is being tried at an uptime, or nil, and its remaining time.
func (s Store) Tried(now time.Duration) (*v1alpha1.MonoKSConfig, time.Duration) {
	if r, _ := readRecord(s.TryFile); now < r.Until { // An unreadable try counts as undone.
		return r.Config, r.Until - now
	}
	return nil, 0
}

// Stamp returns a value that changes whenever the result of Tried or Current may have changed. It is cheaper than
// calling both.
func (s Store) Stamp(now time.Duration) string {
	var saved time.Time
	if info, err := os.Stat(s.path()); err == nil {
		saved = info.ModTime()
	}
	tried, left := s.Tried(now)
	if tried == nil {
		now = 0
	}
	return fmt.Sprint(saved.UnixNano(), now+left)
}

// endTry undoes a try, if there is one.
func (s Store) endTry() error {
	if err := os.Remove(s.TryFile); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Differences returns the paths of the fields in which two configs differ. Nil has no fields.
func Differences(a, b *v1alpha1.MonoKSConfig) (paths []string) {
	first, _ := json.Marshal(a) // These types always encode.
	second, _ := json.Marshal(b)
	for _, f := range fieldsOf(new(v1alpha1.MonoKSConfig)) {
		if !bytes.Equal(valueAt(first, f.path), valueAt(second, f.path)) {
			paths = append(paths, f.path)
		}
	}
	return paths
}

func valueAt(value json.RawMessage, path string) json.RawMessage {
	for name := range strings.SplitSeq(path, ".") {
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(value, &fields) // A missing section has no fields.
		value = fields[name]
	}
	return value
}
