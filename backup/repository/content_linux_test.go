package repository

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// readByUser1234 is an ACL as the kernel stores it.
const readByUser1234 = "\x02\x00\x00\x00" + "\x01\x00\x07\x00\xff\xff\xff\xff" + "\x02\x00\x05\x00\xd2\x04\x00\x00" +
	"\x04\x00\x05\x00\xff\xff\xff\xff" + "\x10\x00\x05\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"

// addEveryKind leaves out owners, devices and capabilities unless it runs as root, as it does in CI.
func (n *node) addEveryKind() {
	for _, name := range []string{
		"a/b/c", "a.txt", "a-", "a/\x01", "-first", "line\nbreak", "\xff\xfe/\x80", "100%2F", `"quoted" \ <&>`, "..."} {
		n.write(name, []byte(name))
	}
	n.write(strings.Repeat("n", 255), nil)
	n.write("shared/older", nil)
	n.writeAt("sparse", 4*quarter, []byte("middle"))
	require.NoError(n.t, errors.Join(
		os.Truncate(n.path("sparse"), 8*quarter),
		os.Mkdir(n.path("empty"), 0o700),
		os.Link(n.path("a/b/c"), n.path("hard")),
		os.Symlink("/nowhere/\xff", n.path("dangling")),
		os.Link(n.path("dangling"), n.path("dangling too")),
		os.Symlink("..", n.path("up")),
		unix.Mkfifo(n.path("fifo"), 0o640),
		unix.Mknod(n.path("socket"), unix.S_IFSOCK|0o600, 0),
		unix.Setxattr(n.path("a.txt"), "user.\xff", []byte{0, 1}, 0),
		unix.Setxattr(n.path("a"), "user.empty", nil, 0),
		unix.Setxattr(n.path("shared"), "system.posix_acl_default", []byte(readByUser1234), 0),
		os.Chtimes(n.path("a-"), time.Time{}, time.Unix(-86400, 5)),
		unix.Chmod(n.path("a/b"), 0o3775),
	))
	if os.Geteuid() == 0 {
		const bindService = "\x01\x00\x00\x02\x00\x04\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
		require.NoError(n.t, errors.Join(
			os.Chown(n.dir, 70, 71),
			os.Chown(n.path("a.txt"), 1000, 4000000000),
			os.Lchown(n.path("up"), 5, 6),
			unix.Mknod(n.path("null"), unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3))),
			unix.Setxattr(n.path("a.txt"), "security.capability", []byte(bindService), 0),
		))
	}
	require.NoError(n.t, unix.Chmod(n.path("a.txt"), 0o6755))
}

// settle waits until a scan trusts the times of the files that were just written.
func settle() { time.Sleep(30 * time.Millisecond) }

func TestRestoreBringsBackEveryKindOfFile(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.addEveryKind()
	settle()
	n.requireRestores(n.backup().ID)

	restored := n.requireRestores(n.backup().ID) // This one comes from the cache.
	var stat unix.Stat_t
	require.NoError(t, unix.Stat(restored+"/sparse", &stat))
	require.Less(t, stat.Blocks*512, int64(quarter))
}

func TestRestoredFilesDontInheritAnACLFromAbove(t *testing.T) {
	t.Parallel()
	n, above := newNode(t), t.TempDir()
	n.write("private/file", nil)
	id := n.backup().ID
	require.NoError(t, unix.Setxattr(above, "system.posix_acl_default", []byte(readByUser1234), 0))
	require.NoError(t, n.tryRestore(id, above+"/new"))
	require.Equal(t, n.held[id], describe(t, above+"/new"))
}

func TestLaterBackupSendsAboutWhatChanged(t *testing.T) {
	useRealSizes(t)
	n, db := newNode(t), noise(1, 9*mib)
	n.write("db", db)
	for i := range 100 {
		n.write(fmt.Sprint("small/", i), noise(byte(100+i), 5000))
	}
	first := n.backup()
	require.Less(t, n.backup().Sent, int64(4000))

	n.writeAt("db", 5*mib, noise(2, 8192))
	n.write("small/7", []byte("new"))
	require.Less(t, n.backup().Sent, int64(mib))

	require.NoError(t, os.Rename(n.path("db"), n.path("moved")))
	n.write("shifted", append([]byte("a header"), db[:4*mib]...))
	last := n.backup()
	require.Less(t, last.Sent, int64(mib))
	n.requireRestores(first.ID)
	n.requireRestores(last.ID)
}

func TestChangeThatKeepsSizeAndTimeIsSaved(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	for _, content := range []string{"one", "two"} {
		n.write("file", []byte(content))
		require.NoError(t, os.Chtimes(n.path("file"), time.Time{}, time.Unix(1e9, 0)))
		settle()
		n.requireRestores(n.backup().ID)
	}
}

func TestSecondScanSendsNothingWhileThePodsAreHeld(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.write("gone", []byte("soon"))
	w := n.begin()
	require.NoError(t, w.Scan(t.Context(), volume, n.dir))
	require.NoError(t, os.Remove(n.path("gone")))
	n.write("db", noise(1, 9*quarter))

	require.NoError(t, w.Hold(func() error {
		err := w.Scan(t.Context(), volume, n.dir)
		w.packer.sending.Wait()
		require.Zero(t, n.remote.sent)
		return err
	}))
	s, err := n.commit(w, volume)
	require.NoError(t, err)
	n.held[s.ID] = describe(t, n.dir)
	n.requireRestores(s.ID)
}

func TestStreamComesBackAndAFailedOneIsNotCommitted(t *testing.T) {
	t.Parallel()
	n, etcd, tar := newNode(t), Source{Kind: Cluster, Name: "cluster"}, noise(1, quarter)
	w := n.begin()
	require.NoError(t, w.ScanStream(t.Context(), etcd, func(w io.Writer) error { _, err := w.Write(tar); return err }))
	s, err := n.commit(w, etcd)
	require.NoError(t, err)

	b, err := Open(t.Context(), n.Store, s.ID, n.key)
	require.NoError(t, err)
	source, found := b.Find(Cluster, "cluster")
	require.True(t, found)
	file, err := os.Create(filepath.Join(t.TempDir(), "tar"))
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, b.Extract(t.Context(), source, file))
	extracted, err := io.ReadAll(file)
	require.NoError(t, err)
	require.True(t, bytes.Equal(tar, extracted))

	w = n.begin()
	require.ErrorIs(t, w.ScanStream(t.Context(), etcd, func(io.Writer) error { return errCut }), errCut)
	_, err = n.commit(w, etcd)
	require.ErrorContains(t, err, "has not been read to its end")
}

func TestNoObjectShowsASecret(t *testing.T) {
	t.Parallel()
	const secret = "planted-Qx7Zk2Vw9"
	n := newNode(t)
	n.write(secret+"/"+secret, []byte(secret))
	require.NoError(t, os.Symlink(secret, n.path("link")))
	require.NoError(t, unix.Setxattr(n.dir, "user."+secret, []byte(secret), 0))
	n.config.Spec.Backup.Login = secret
	w, named := n.begin(), Source{Kind: Volume, Name: secret, Path: secret}
	require.NoError(t, w.Scan(t.Context(), named, n.dir))
	_, err := n.commit(w, named, Source{Kind: Folder, Name: secret, Error: secret})
	require.NoError(t, err)

	decoder, err := zstd.NewReader(nil)
	require.NoError(t, err)
	defer decoder.Close()
	require.Len(t, n.remote.objects, 3)
	for name, data := range n.remote.objects {
		unpacked, _ := decoder.DecodeAll(data, nil) // Compression alone must not pass for encryption.
		require.NotContains(t, name+string(data)+string(unpacked), secret)
	}
}

func TestNewRecipientReadsAllOfTheNextBackup(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.write("file", noise(1, 100_000))
	n.backup()
	postQuantum, err := age.GenerateHybridIdentity()
	require.NoError(t, err)
	n.key, n.Recipients[0] = postQuantum.String(), postQuantum.Recipient().String()
	n.requireRestores(n.backup().ID)
}

func TestCacheDeletesOnlyItsOwnFolders(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	require.NoError(t, os.WriteFile(n.Cache+"/other", nil, 0o600))
	n.backup()
	n.Series = "box-2"
	n.backup()
	left, err := os.ReadDir(n.Cache)
	require.NoError(t, err)
	require.Len(t, left, 2)
	require.FileExists(t, n.Cache+"/other")
}
