package kubeadm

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
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/version"
)

// BackupFormat is the version of a backup: a tar under zstd, of backup.json,
// then the files of pki/, then etcd.db.
const BackupFormat = 1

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
	Identity   Identity               `json:"identity"`
	Config     *v1alpha1.MonoKSConfig `json:"config"`

	pki fileSet
}

func (b Backup) write(w io.Writer, snapshot *io.SectionReader) error {
	header, err := json.MarshalIndent(b, "", "  ")
	if err != nil {
		return err
	}
	packed, err := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return err
	}
	archive := tar.NewWriter(packed)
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
	return errors.Join(err, archive.Close(), packed.Close())
}

// ReadBackup checks all of a backup, and copies etcd's snapshot to a writer.
func ReadBackup(name string, snapshot io.Writer) (Backup, error) {
	file, err := os.Open(name)
	if err != nil {
		return Backup{}, err
	}
	defer file.Close()
	b, err := readBackup(file, snapshot)
	if err != nil {
		return Backup{}, fmt.Errorf("%s can't be read as a backup from `ctl etcd snapshot`: %w", name, err)
	}
	return b, nil
}

func readBackup(r io.Reader, snapshot io.Writer) (Backup, error) {
	unpacked, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(64<<20))
	if err != nil {
		return Backup{}, err
	}
	defer unpacked.Close()
	b, archive := Backup{pki: fileSet{}}, tar.NewReader(unpacked)
	for range maxEntries {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return b, err
		}
		if entry.Name != snapshotEntry {
			if err := b.take(entry, archive); err != nil {
				return b, err
			}
			continue
		}
		if b.Config == nil || b.Kubernetes.IsZero() || b.pki[caCert] == nil {
			return b, errors.New("it lacks its config, its version or the cluster's CA")
		}
		if _, err := io.Copy(snapshot, archive); err != nil {
			return b, err
		}
		_, err = io.Copy(io.Discard, unpacked) // Its checksum is at the end.
		return b, err
	}
	return b, errors.New("it has no " + snapshotEntry)
}

// take passes over an entry that it doesn't know.
func (b *Backup) take(entry *tar.Header, content io.Reader) error {
	name := path.Join(paths.Kubernetes, entry.Name)
	if entry.Name != headerEntry && !strings.HasPrefix(name, pkiDir+"/") || entry.Typeflag != tar.TypeReg {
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
	if err = json.Unmarshal(data, b); b.Format > BackupFormat {
		return fmt.Errorf("it has format %d, and this ctl reads %d; use a newer one", b.Format, BackupFormat)
	} else if err != nil || b.Format < 1 {
		return errors.New("its " + headerEntry + " is damaged") // The decoder's message could quote a secret.
	}
	return nil
}

// Fits returns why a control plane can't run on the backup's data, or nil.
func (b Backup) Fits(k image.Kubernetes) error {
	etcd, err := versionIn(k.Images.Etcd)
	if err != nil {
		return err
	}
	behind := k.Version.Minor - b.Kubernetes.Minor
	if behind < 0 || behind > 1 || etcd.Minor < b.Etcd.Minor {
		return fmt.Errorf("the backup is of Kubernetes %s with etcd %s, which %s with etcd %s can't take over; it needs the same minors, or the next",
			b.Kubernetes, b.Etcd, k.Version, etcd)
	}
	return nil
}
