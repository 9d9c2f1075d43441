package repository

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/backup/destination"
)

const (
	mib = 1 << 20
	// The tests' packs and chunks are smaller than a node's by shrink, so that little data fills several packs.
	shrink = 16
	// quarter is a quarter of such a pack.
	quarter = mib / shrink
)

var exhaustive = flag.Bool("exhaustive", false, "try each kind of damage to the cache at each cut, and flip more bits")

var realPackSize, realChunkSizes = packSize, chunkSizes

func TestMain(m *testing.M) {
	divideSizes(shrink)
	m.Run()
}

func divideSizes(by int) {
	packSize, chunkSizes = realPackSize/by, realChunkSizes
	chunkSizes.MinSize /= by
	chunkSizes.NormalSize /= by
	chunkSizes.MaxSize /= by
}

// useRealSizes gives a test the packs and chunks of a node. That test must not be parallel.
func useRealSizes(t *testing.T) {
	divideSizes(1)
	t.Cleanup(func() { divideSizes(shrink) })
}

// errCut wraps io.EOF, as the error of a connection that closes does.
var errCut = fmt.Errorf("the power is cut: %w", io.EOF)

// memory is a destination that can be cut off, or fill up.
type memory struct {
	mu      sync.Mutex
	objects map[string][]byte
	// Call number cutAt fails, and so do all later ones. With lands, that call still has its effect.
	calls, cutAt int
	lands        bool
	// room limits the bytes of all objects.
	room          int
	sent, fetched int
}

func (m *memory) call(effect func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls++
	if m.cutAt == 0 || m.calls < m.cutAt {
		return effect()
	}
	if m.calls == m.cutAt && m.lands {
		_ = effect()
	}
	return errCut
}

func (m *memory) cutAfter(calls int) { m.cutAt = m.calls + calls + 1 }

// reconnect reports whether the cut has happened.
func (m *memory) reconnect() bool {
	wasCut := m.calls >= m.cutAt
	m.cutAt = 0
	return wasCut
}

func (m *memory) size() (total int) {
	for _, data := range m.objects {
		total += len(data)
	}
	return total
}

func (m *memory) names() []string { return slices.Sorted(maps.Keys(m.objects)) }

func (m *memory) String() string { return "memory" }

func (m *memory) Put(_ context.Context, name string, data []byte) error {
	return m.call(func() error {
		if m.room > 0 && m.size()+len(data) > m.room {
			return syscall.ENOSPC
		}
		m.objects[name], m.sent = slices.Clone(data), m.sent+len(data)
		return nil
	})
}

func (m *memory) Get(_ context.Context, name string) (data []byte, err error) {
	err = m.call(func() error {
		if data = m.objects[name]; data == nil {
			return fs.ErrNotExist
		}
		m.fetched += len(data)
		return nil
	})
	return data, err
}

func (m *memory) List(_ context.Context, folder string) (objects []destination.Object, err error) {
	err = m.call(func() error {
		for _, name := range m.names() {
			if strings.HasPrefix(name, folder+"/") {
				objects = append(objects, destination.Object{Name: name, Size: int64(len(m.objects[name]))})
			}
		}
		return nil
	})
	return objects, err
}

func (m *memory) Delete(_ context.Context, name string) error {
	return m.call(func() error { delete(m.objects, name); return nil })
}

// node has one volume, and backs it up.
type node struct {
	Options
	t        *testing.T
	remote   *memory
	dir, key string
	config   v1alpha1.MonoKSConfig
	// held has what the volume held at each backup.
	held map[ID]map[string]string
}

var volume = Source{Kind: Volume, Name: "shop/data", Path: "/var/lib/volumes/pvc-1"}

// newKey makes no post-quantum key, because each use of one is slow under the race detector.
func newKey(t *testing.T) (secret, public string) {
	identity, err := age.GenerateX25519Identity() //nolint:staticcheck // Owners have such keys, and they are much faster.
	require.NoError(t, err)
	return identity.String(), identity.Recipient().String()
}

func newNode(t *testing.T) *node {
	secret, public := newKey(t)
	n := &node{t: t, remote: &memory{objects: map[string][]byte{}}, dir: t.TempDir(), key: secret}
	n.held = map[ID]map[string]string{}
	n.Options = Options{
		Store: n.remote, Series: "box-1", Recipients: []string{public}, Retention: Retention{Latest: 7}, Cache: t.TempDir(),
	}
	return n
}

// noise can't be compressed, and is the same for the same seed.
func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func (n *node) path(name string) string { return filepath.Join(n.dir, name) }

func (n *node) write(name string, data []byte) {
	require.NoError(n.t, os.MkdirAll(filepath.Dir(n.path(name)), 0o755))
	require.NoError(n.t, os.WriteFile(n.path(name), data, 0o644))
}

func (n *node) writeAt(name string, at int64, data []byte) {
	file, err := os.OpenFile(n.path(name), os.O_WRONLY|os.O_CREATE, 0o644)
	require.NoError(n.t, err)
	defer file.Close()
	_, err = file.WriteAt(data, at)
	require.NoError(n.t, err)
}

func (n *node) begin() *Writer {
	w, err := Begin(n.t.Context(), n.Options)
	require.NoError(n.t, err)
	n.t.Cleanup(w.Close)
	return w
}

func (n *node) commit(w *Writer, sources ...Source) (Summary, error) {
	created := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	s, err := w.Commit(n.t.Context(), Summary{Node: "box", Created: created}, &n.config, sources)
	if err != nil {
		return s, err
	}
	return s, w.Prune(n.t.Context())
}

func (n *node) tryBackup() (Summary, error) {
	w, err := Begin(n.t.Context(), n.Options)
	if err != nil {
		return Summary{}, err
	}
	defer w.Close()
	if err := w.Scan(n.t.Context(), volume, n.dir); err != nil {
		return Summary{}, err
	}
	s, err := n.commit(w, volume)
	n.held[s.ID] = describe(n.t, n.dir)
	return s, err
}

func (n *node) backup() Summary {
	n.t.Helper()
	s, err := n.tryBackup()
	require.NoError(n.t, err)
	return s
}

func (n *node) list() []Summary {
	all, err := List(n.t.Context(), n.Store, "")
	require.NoError(n.t, err)
	return all
}

func (n *node) tryRestore(id ID, to string) error {
	b, err := Open(n.t.Context(), n.Store, id, n.key)
	if err != nil {
		return err
	}
	return b.Restore(n.t.Context(), b.Sources[0], to)
}

// requireRestores returns the folder that it has restored to.
func (n *node) requireRestores(id ID) string {
	n.t.Helper()
	to := n.t.TempDir()
	require.NoError(n.t, n.tryRestore(id, to))
	require.Equal(n.t, n.held[id], describe(n.t, to))
	return to
}

// verify does what `ctl backup verify` does.
func (n *node) verify(id ID) error {
	s, err := Choose(n.list(), string(id))
	if err != nil {
		return err
	}
	b, err := Open(n.t.Context(), n.Store, id, n.key)
	if err != nil {
		return err
	}
	return b.Verify(n.t.Context(), b.Sources[0], s)
}

// eachCacheFile replaces each file of the cache.
func (n *node) eachCacheFile(change func([]byte) []byte) {
	files, err := filepath.Glob(n.Cache + "/*/*/*")
	require.NoError(n.t, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(n.t, err)
		require.NoError(n.t, os.WriteFile(file, change(data), 0o600))
	}
}

// describe returns all that a backup must hold of each path in a folder.
func describe(t *testing.T, dir string) map[string]string {
	all, firstName := map[string]string{}, map[uint64]string{}
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.Mode().Type() == fs.ModeSocket {
			return err
		}
		name, stat := "."+path[len(dir):], info.Sys().(*syscall.Stat_t)
		if firstName[stat.Ino] == "" {
			firstName[stat.Ino] = name
		}
		target, _ := os.Readlink(path)
		var content []byte
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		}
		all[name] = fmt.Sprintf("%s %d:%d %d device=%d target=%q first=%q xattrs=%q sha256=%.6x", info.Mode(), stat.Uid,
			stat.Gid, info.ModTime().UnixNano(), stat.Rdev, target, firstName[stat.Ino], xattrs(t, path),
			sha256.Sum256(content))
		return err
	}))
	return all
}

func xattrs(t *testing.T, path string) (all []string) {
	buffer := make([]byte, 4096)
	size, err := unix.Llistxattr(path, buffer)
	require.NoError(t, err)
	for key := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if size, err := unix.Lgetxattr(path, key, buffer); err == nil && key != "security.selinux" {
			all = append(all, key+"="+string(buffer[:size]))
		}
	}
	slices.Sort(all)
	return all
}
