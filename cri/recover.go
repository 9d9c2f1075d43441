package cri

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"monok8s.io/monok8s/internal/durable"
)

// CRI-O lists a layer as complete without syncing its files, so after a power cut any layer may have empty or
// truncated files. Flush therefore syncs the store whenever its lists of images change, and then records their digest.
// A store whose lists match the record has all its images on the disk, however the machine stopped. Any other store is
// wiped, and filled again from the seed registry.

// FlushEvery is how often to call Flush. A power cut within about that time after a pull loses the store.
const FlushEvery = 5 * time.Second

const (
	flushedFile   = "flushed"
	flushedFormat = 1

	containersDir   = "overlay-containers"
	containerList   = containersDir + "/volatile-containers.json"
	containerLayers = "overlay-layers/volatile-layers.json"
)

// imageLists change when an image is added or removed, but not when a container is.
var imageLists = []string{"overlay-layers/layers.json", "overlay-images/images.json", "artifacts/index.json"}

// store is the folder of CRI-O's images and containers.
type store string

func (s store) path(name string) string { return filepath.Join(string(s), name) }

// recovered returns the path of a file that exists once Recover has run in this boot.
func (r Runtime) recovered() string { return filepath.Join(r.root, r.dir(), "recovered") }

// Recover repairs the runtime's store, and describes what was lost, if anything. Call it before the runtime starts. It
// acts only once per boot, before any pods run.
func (r Runtime) Recover() (cost string, err error) {
	if r.store == "" {
		return "", nil
	}
	if _, err := os.Stat(r.recovered()); !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if cost, err = store(filepath.Join(r.root, r.store)).recover(); err != nil {
		return "", fmt.Errorf("recovering the store of %s: %w", r.Name, err)
	}
	return cost, durable.WriteFile(r.recovered(), nil, 0o644)
}

// Wipe empties the store of a runtime that is stopped and has no pods.
func (r Runtime) Wipe() (err error) {
	for _, dir := range r.caches {
		// Rename the folder first, so that a power cut never leaves half of it in use.
		dir, doomed := filepath.Join(r.root, dir), filepath.Join(r.root, dir+".wiped")
		err = errors.Join(err, os.RemoveAll(doomed))
		if moved := os.Rename(dir, doomed); !errors.Is(moved, fs.ErrNotExist) {
			err = errors.Join(err, moved, durable.Sync(filepath.Dir(dir)), os.RemoveAll(doomed))
		}
	}
	return err
}

// Flush makes the images pulled so far survive a power cut. It is cheap when none
// is new. Call it every FlushEvery, and once more when the runtime has stopped.
func (r Runtime) Flush() error {
	// Until Recover has run, the store may be damaged, and must not be recorded as intact.
	if _, err := os.Stat(r.recovered()); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	s := store(filepath.Join(r.root, r.store))
	// Read the lists first, so that the sync covers everything that they name.
	record, err := s.fingerprint()
	if err != nil || s.flushed(record) {
		return err
	}
	if err := durable.MkdirAll(string(s)); err != nil {
		return err
	}
	if err := durable.SyncFileSystem(string(s)); err != nil {
		return err
	}
	return durable.WriteFile(s.path(flushedFile), record, 0o644)
}

func (s store) recover() (cost string, err error) {
	if _, err := os.Stat(string(s)); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if record, err := s.fingerprint(); err != nil || !s.flushed(record) {
		// Remove the record first, so that an interrupted wipe is repeated.
		return "The container images were not all on the disk when the machine stopped; they will be pulled again",
			s.remove(flushedFile, ".")
	}
	if !s.containersAgree() {
		// CRI-O deletes the folders that no list names.
		return "The list of the last boot's containers was damaged, and has been dropped",
			s.remove(containersDir, containerLayers)
	}
	return "", nil
}

// fingerprint returns the record of the image lists as they are now.
func (s store) fingerprint() ([]byte, error) {
	sum := sha256.New()
	for _, name := range imageLists {
		list, err := s.read(name)
		if err != nil {
			return nil, err
		}
		if !json.Valid(list) {
			return nil, fmt.Errorf("%s is damaged; reboot to have the store recreated", s.path(name))
		}
		sum.Write(append(list, 0))
	}
	return fmt.Appendf(nil, "%d %x\n", flushedFormat, sum.Sum(nil)), nil
}

func (s store) flushed(record []byte) bool {
	last, err := os.ReadFile(s.path(flushedFile))
	return err == nil && bytes.Equal(last, record)
}

// containersAgree reports whether CRI-O's lists of containers and of their layers, which it never syncs, match. If so,
// CRI-O removes the old containers itself, which tells the network plugin that their pods are gone.
func (s store) containersAgree() bool {
	var containers, layers []struct{ ID, Layer string }
	for name, into := range map[string]any{containerList: &containers, containerLayers: &layers} {
		if list, err := s.read(name); err != nil || json.Unmarshal(list, into) != nil {
			return false
		}
	}
	var wanted, listed []string
	for _, container := range containers {
		wanted = append(wanted, container.Layer)
	}
	for _, layer := range layers {
		listed = append(listed, layer.ID)
	}
	slices.Sort(wanted)
	slices.Sort(listed)
	return slices.Equal(wanted, listed)
}

// read returns a list. A missing file is an empty list.
func (s store) read(name string) ([]byte, error) {
	list, err := os.ReadFile(s.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return []byte("[]"), nil
	}
	return list, err
}

// remove deletes the names in order, and syncs after each.
func (s store) remove(names ...string) error {
	for _, name := range names {
		if err := errors.Join(os.RemoveAll(s.path(name)), durable.SyncFileSystem(filepath.Dir(string(s)))); err != nil {
			return err
		}
	}
	return nil
}
