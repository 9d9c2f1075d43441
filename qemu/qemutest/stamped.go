package qemutest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/rootfs/payload"
)

// Stamped is a copy of the checkout in which the default Kubernetes reports the next minor version, and its etcd the
// next patch version. A node upgrades to such a release as to any other, through kubeadm and the move of etcd, but
// building one only links the programs again. It can't show that two real minor versions work together.
type Stamped struct {
	// Source is the copy's folder, for `ctl image build --source`.
	Source string
	// Kubernetes and Etcd are the versions that the programs report.
	Kubernetes, Etcd version.Version
}

// StampedNextMinor returns the stamped copy of the checkout. A test run makes it once.
func StampedNextMinor(t *testing.T) Stamped {
	t.Helper()
	original := payload.Builder{Source: checkout(t)}
	kubernetes, kubernetesErr := original.KubernetesVersion(payload.DefaultMinor)
	etcd, etcdErr := original.EtcdVersion(payload.DefaultMinor)
	require.NoError(t, errors.Join(kubernetesErr, etcdErr))
	s := Stamped{
		Kubernetes: version.Version{Major: kubernetes.Major, Minor: kubernetes.Minor + 1},
		// etcd's minor version also names the format of its data, so only the patch version can change.
		Etcd: version.Version{Major: etcd.Major, Minor: etcd.Minor, Patch: etcd.Patch + 1},
	}
	s.Source = once(t, "stamped checkout", func(dir string) (string, error) {
		if err := copySource(dir, original.Source); err != nil {
			return "", err
		}
		return dir, payload.Builder{Source: dir}.SetVersions(payload.DefaultMinor, s.Kubernetes, s.Etcd)
	})
	return s
}

// Release describes a release of the stamped copy. The revision is empty, or like "-r1".
func (s Stamped) Release(revision string) Release {
	return Release{
		Version: s.Kubernetes.String() + revision,
		Kube:    payload.DefaultMinor,
		Flags:   []string{"--source", s.Source},
	}
}

// copySource copies a checkout without its history and its build results.
func copySource(to, from string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		skipped := name == ".git" || name == "out"
		switch {
		case err != nil:
			return err
		case skipped && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(to, name), 0o755)
		case skipped || !entry.Type().IsRegular():
			return nil
		}
		data, err := os.ReadFile(filepath.Join(from, name))
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(to, name), data, 0o644)
	})
}
