package kubeadm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
)

const fileSetFormat = 1

// The file sets of a node. The releases in both slots read and write them.
const (
	// goodSet is all that kubeadm wrote, as of a time when the API server worked.
	goodSet = paths.ControlPlane + "/good.json"
	// beforeSet is the manifests that can go back, from an upgrade's start to its commit.
	beforeSet = paths.ControlPlane + "/before.json"
	// etcdSet is etcd's old manifest. It exists only while etcd is being moved.
	etcdSet = paths.ControlPlane + "/etcd.json"
	// memberSet is the same for one member of several, which has no snapshot to return to.
	memberSet = paths.ControlPlane + "/etcd-member.json"
)

// fileSet holds copies of small files by their paths on the node. It is stored
// as one file, so that one rename replaces all of it.
type fileSet map[string][]byte

type storedSet struct {
	Format int     `json:"format"`
	Files  fileSet `json:"files"`
}

// loadSet returns nil if there is none.
func (c Cluster) loadSet(name string) (fileSet, error) {
	data, err := os.ReadFile(c.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var stored storedSet
	if json.Unmarshal(data, &stored) != nil || stored.Format != fileSetFormat {
		return nil, fmt.Errorf("%s is damaged, or not of format %d", name, fileSetFormat)
	}
	return stored.Files, nil
}

func (c Cluster) saveSet(name string, set fileSet) error {
	data, err := json.Marshal(storedSet{fileSetFormat, set})
	if err != nil {
		return err
	}
	return durable.WriteFile(c.path(name), data, 0o600)
}

func (c Cluster) exists(name string) bool {
	_, err := os.Lstat(c.path(name))
	return err == nil
}

// collect reads the files that match.
func (c Cluster) collect(patterns ...string) (fileSet, error) {
	set := fileSet{}
	for _, path := range c.glob(patterns...) {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		set[filepath.Join("/", strings.TrimPrefix(path, filepath.Clean(c.Root)))] = data
	}
	return set, nil
}

// replace is putBack for files that may be in use. A kubelet that has not reached
// the API since it started never ends a pod, and so never starts its successor.
func (c Cluster) replace(ctx context.Context, set fileSet) error {
	for _, pod := range StaticPods {
		live, _ := os.ReadFile(c.path(manifestOf(pod))) // A missing one differs.
		if next, ok := set[manifestOf(pod)]; ok && !bytes.Equal(live, next) {
			if err := c.StopPod(ctx, pod); err != nil {
				return err
			}
		}
	}
	return c.putBack(set)
}

func (c Cluster) putBack(set fileSet) (err error) {
	for name, data := range set {
		err = errors.Join(err, durable.WriteFile(c.path(name), data, 0o600))
	}
	return err
}
