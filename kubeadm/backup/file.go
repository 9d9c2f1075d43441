// Package backup owns a cluster's backups: their file format, the ones that a node takes by itself, and restoring one.
package backup

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/formats"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/users"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/state"
)

// A backup file is a zstd-compressed tar of backup.json, the files of pki/, and etcd.db, in that order.
const (
	headerEntry   = "backup.json"
	snapshotEntry = "etcd.db"
	maxSmallEntry = 1 << 20
	maxEntries    = 200
)

// Backup is all that a backup holds, except etcd's snapshot.
type Backup struct {
	Format  int       `json:"format"`
	Created time.Time `json:"created"`
	// Kubernetes and Etcd are the versions that wrote the snapshot.
	Kubernetes version.Version        `json:"kubernetes"`
	Etcd       version.Version        `json:"etcd"`
	Identity   state.Identity         `json:"identity"`
	Config     *v1alpha1.MonoKSConfig `json:"config"`

	// Users is the node's copy of the list, so that a blank node refuses revoked credentials before its API is up.
	Users users.List `json:"users,omitzero"`

	pki state.FileSet
}

// Compress turns the tar that fill writes into a backup file.
func Compress(w io.Writer, fill func(io.Writer) error) error {
	packed, err := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return err
	}
	return errors.Join(fill(packed), packed.Close())
}

func (b Backup) writeTar(w io.Writer, snapshot *io.SectionReader) error {
	header, err := json.MarshalIndent(b, "", "  ")
	if err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	add := func(name string, size int64, content io.Reader) {
		if err == nil {
			err = archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: b.Created})
		}
		if err == nil {
			_, err = io.Copy(archive, content)
		}
	}
	add(headerEntry, int64(len(header)), bytes.NewReader(header))
	for _, name := range slices.Sorted(maps.Keys(b.pki)) {
		add(strings.TrimPrefix(name, paths.Kubernetes+"/"), int64(len(b.pki[name])), bytes.NewReader(b.pki[name]))
	}
	add(snapshotEntry, snapshot.Size(), snapshot)
	return errors.Join(err, archive.Close())
}

// Read checks a whole backup file, and copies etcd's snapshot to a writer.
func Read(name string, snapshot io.Writer) (Backup, error) {
	file, err := os.Open(name)
	if err != nil {
		return Backup{}, err
	}
	defer file.Close()
	b, err := Parse(file, snapshot)
	if err != nil {
		return Backup{}, fmt.Errorf("%s can't be read as a backup from `ctl etcd snapshot`: %w", name, err)
	}
	return b, nil
}

// Parse is Read for a stream.
func Parse(r io.Reader, snapshot io.Writer) (Backup, error) {
	unpacked, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(64<<20))
	if err != nil {
		return Backup{}, err
	}
	defer unpacked.Close()
	b, archive := Backup{pki: state.FileSet{}}, tar.NewReader(unpacked)
	for range maxEntries {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return b, err
		}
		if entry.Name != snapshotEntry {
			if err := b.readEntry(entry, archive); err != nil {
				return b, err
			}
			continue
		}
		if b.Config == nil || b.Kubernetes.IsZero() || b.pki[state.CACert] == nil {
			return b, errors.New("it lacks its config, its version or the cluster's CA")
		}
		if _, err := io.Copy(snapshot, archive); err != nil {
			return b, err
		}
		_, err = io.Copy(io.Discard, unpacked) // zstd's checksum is at the end.
		return b, err
	}
	return b, errors.New("it has no " + snapshotEntry)
}

// readEntry adds the header or a pki file to b. It skips any other entry.
func (b *Backup) readEntry(entry *tar.Header, content io.Reader) error {
	name := path.Join(paths.Kubernetes, entry.Name)
	if entry.Name != headerEntry && !strings.HasPrefix(name, state.PKIDir+"/") || entry.Typeflag != tar.TypeReg {
		return nil
	}
	if entry.Size > maxSmallEntry {
		return fmt.Errorf("%q is too large", entry.Name)
	}
	data, err := io.ReadAll(content)
	if err != nil || entry.Name != headerEntry {
		b.pki[name] = data
		return err
	}
	if err = json.Unmarshal(data, b); b.Format > formats.Backup {
		return fmt.Errorf("it has format %d, and this ctl reads %d; use a newer one", b.Format, formats.Backup)
	} else if err != nil || b.Format < 1 {
		return errors.New("its " + headerEntry + " is damaged") // The decoder's message could quote a secret.
	}
	return nil
}

// Fits returns why a control plane can't run on the backup's data, or nil.
func (b Backup) Fits(k manifest.Kubernetes) error {
	etcd, err := state.ImageVersion(k.Images.Etcd)
	if err != nil {
		return err
	}
	behind := k.Version.Minor - b.Kubernetes.Minor
	if behind < 0 || behind > 1 || etcd.Minor < b.Etcd.Minor {
		return fmt.Errorf("the backup is of Kubernetes %s with etcd %s, which %s with etcd %s can't take over; "+
			"it needs the same minors, or the next", b.Kubernetes, b.Etcd, k.Version, etcd)
	}
	return nil
}
