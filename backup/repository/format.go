// Package repository writes and reads backups at a destination. docs/reference/backup-format.md describes them.
//
// A node encrypts to its owner's public keys, so it can't read what it has stored. restic and Kopia need a key on the
// node that reads everything. So here the node remembers what it has sent, in a cache that it can do without.
package repository

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"
	"syscall"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/text"
)

// Format is the version of every object of a backup.
const Format = 1

const (
	backupsFolder, packsFolder = "backups", "packs"
	summarySuffix              = ".json"
	manifestSuffix             = ".age"
)

// ID names a backup as SERIES/NUMBER-TIME. A series is the backups of one node of one cluster. They are numbered,
// because a node's clock may be wrong.
type ID string

// Series returns the first part.
func (id ID) Series() string { return path.Dir(string(id)) }

func (id ID) object(suffix string) string { return path.Join(backupsFolder, string(id)) + suffix }

func packObject(series, pack string) string { return path.Join(packsFolder, series, pack) }

// Summary is the one object of a backup that is not encrypted. It is written last, and deleted first.
type Summary struct {
	Format  int       `json:"format"`
	ID      ID        `json:"id"`
	Node    string    `json:"node"`
	Created time.Time `json:"created"`
	// Cluster is the UID of the Namespace kube-system, if the backup has etcd.
	Cluster string `json:"cluster,omitempty"`
	// Lacks counts the volumes and folders that could not be saved.
	Lacks int   `json:"lacks,omitempty"`
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	// Sent is what this backup has added to the destination.
	Sent int64 `json:"sentBytes"`
	// Packs has the size of each pack that the backup needs.
	Packs map[string]int64 `json:"packs,omitempty"`
	// Damage is set by List, if the summary can't be read. Only the ID is known then.
	Damage string `json:"damage,omitempty"`
}

// Manifest lists what a backup holds.
type Manifest struct {
	Format  int                    `json:"format"`
	ID      ID                     `json:"id"`
	Config  *v1alpha1.MonoKSConfig `json:"config"`
	Sources []Source               `json:"sources"`
}

// Kind is that of a Source.
type Kind string

// The kinds.
const (
	// Cluster is one file: the tar of etcd, the keys and the config.
	Cluster Kind = "cluster"
	Volume  Kind = "volume"
	Folder  Kind = "folder"
)

// Source is one tree of files.
type Source struct {
	Kind Kind `json:"kind"`
	// Name is a volume's claim as NAMESPACE/NAME, or a folder's path.
	Name string `json:"name"`
	// Path is where the node had it.
	Path  string `json:"path,omitempty"`
	Files int64  `json:"files"`
	Bytes int64  `json:"bytes"`
	// Tree holds its entries, as lines of JSON.
	Tree []chunk `json:"tree,omitempty"`
	// Error says why the backup lacks it.
	Error string `json:"error,omitempty"`
}

func (s Source) String() string {
	if s.Kind == Cluster {
		return "the cluster's etcd"
	}
	return fmt.Sprintf("the %s %s", s.Kind, text.Printable(s.Name))
}

// entry is a file, a folder, a link or a device. A folder comes before its content, which is sorted by name.
type entry struct {
	Path name `json:"path"`
	// Mode is Linux's, with the type.
	Mode uint32 `json:"mode"`
	UID  uint32 `json:"uid,omitempty"`
	GID  uint32 `json:"gid,omitempty"`
	// Modified is in seconds and nanoseconds since 1970.
	Modified [2]int64 `json:"modified"`
	Size     int64    `json:"size,omitempty"`
	Device   uint64   `json:"device,omitempty"`
	// Target is that of a symbolic link. SameAs is the earlier path of a hard link.
	Target name        `json:"target,omitempty"`
	SameAs name        `json:"sameAs,omitempty"`
	Xattrs []attribute `json:"xattrs,omitempty"`
	// Chunks leave out the holes of a sparse file.
	Chunks []chunk `json:"chunks,omitempty"`
	// Stamp is only in the node's cache. While it stays the same, so does the content.
	Stamp [3]int64 `json:"stamp,omitzero"`
}

// is takes a type of file, such as S_IFDIR.
func (e *entry) is(kind uint32) bool { return e.Mode&syscall.S_IFMT == kind }

type attribute struct {
	Name  name   `json:"name"`
	Value []byte `json:"value"`
}

// name is any bytes, which JSON can't hold as they are.
type name string

func (n name) MarshalText() ([]byte, error) {
	return []byte(strings.ReplaceAll(url.PathEscape(string(n)), "%2F", "/")), nil
}

func (n *name) UnmarshalText(escaped []byte) error {
	plain, err := url.PathUnescape(string(escaped))
	*n = name(plain)
	return err
}

// chunk is a run of a file's bytes.
type chunk struct {
	// At is its offset in the file.
	At int64 `json:"at,omitempty"`
	location
	Sum sum `json:"sum"`
}

// location is a run of a pack's bytes, after decryption and decompression.
type location struct {
	Pack   string `json:"pack"`
	Offset int32  `json:"offset"`
	Size   int32  `json:"size"`
}

type sum [sha256.Size]byte

func (s sum) MarshalText() ([]byte, error) { return base64.RawStdEncoding.AppendEncode(nil, s[:]), nil }

func (s *sum) UnmarshalText(encoded []byte) error {
	decoded, err := base64.RawStdEncoding.AppendDecode(nil, encoded)
	if copy(s[:], decoded); err == nil && len(decoded) != len(s) {
		return errors.New("a checksum has the wrong length")
	}
	return err
}
