package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
)

const fileSetFormat = 1

// The file sets that a node saves.
const (
	// GoodSet is all of kubeadm's files, from a time when the API server worked.
	GoodSet = paths.ControlPlane + "/good.json"
	// BeforeUpgradeSet is the manifests that an undo puts back. It exists from an upgrade's start to its commit.
	BeforeUpgradeSet = paths.ControlPlane + "/before.json"
	// BeforeChangeSet is the manifests and the API server's certificate, while other settings are being tried.
	BeforeChangeSet = paths.ControlPlane + "/before-change.json"
	// LoneEtcdSet is the old manifest of etcd's only member. It exists while that moves to a new version.
	LoneEtcdSet = paths.ControlPlane + "/etcd.json"
	// EtcdMemberSet is the same for one member of several, which has no snapshot to return to.
	EtcdMemberSet = paths.ControlPlane + "/etcd-member.json"
)

// FileSet holds copies of small files, by their paths on the node. It is saved as one file, so that one rename
// replaces all of it.
type FileSet map[string][]byte

type savedSet struct {
	Format int     `json:"format"`
	Files  FileSet `json:"files"`
}

// ReadFiles reads the files that match one of the patterns.
func (r Root) ReadFiles(patterns ...string) (FileSet, error) {
	files := FileSet{}
	for _, path := range r.Glob(patterns...) {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		files[r.Name(path)] = data
	}
	return files, nil
}

// WriteFiles durably writes each file to its place.
func (r Root) WriteFiles(files FileSet) (err error) {
	for name, data := range files {
		err = errors.Join(err, durable.WriteFile(r.Path(name), data, 0o600))
	}
	return err
}

// LoadSet returns a saved set, or nil if there is none.
func (r Root) LoadSet(name string) (FileSet, error) {
	data, err := os.ReadFile(r.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var saved savedSet
	if json.Unmarshal(data, &saved) != nil || saved.Format != fileSetFormat {
		return nil, fmt.Errorf("%s is damaged, or not of format %d", name, fileSetFormat)
	}
	return saved.Files, nil
}

// SaveSet durably replaces a saved set.
func (r Root) SaveSet(name string, files FileSet) error {
	data, err := json.Marshal(savedSet{fileSetFormat, files})
	if err != nil {
		return err
	}
	return durable.WriteFile(r.Path(name), data, 0o600)
}
