package disk_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
)

const mib = 1 << 20

func TestMain(m *testing.M) {
	// A user's PATH often lacks the disk tools.
	if err := os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin"); err != nil {
		panic(err)
	}
	m.Run()
}

func tool(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), name, args...).CombinedOutput()
	require.NoError(t, err, "%s: %s", name, out)
	return string(out)
}

func writeAt(t *testing.T, path string, at int64, data []byte) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	require.NoError(t, err)
	defer f.Close()
	_, err = f.WriteAt(data, at)
	require.NoError(t, err)
}

func readAt(t *testing.T, path string, at, size int64) []byte {
	t.Helper()
	f, err := os.Open(path)
	require.NoError(t, err)
	defer f.Close()
	data := make([]byte, size)
	_, err = f.ReadAt(data, at)
	require.NoError(t, err)
	return data
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

// install fills in a new disk and a release where opts has none.
func install(t *testing.T, opts disk.InstallOptions) disk.Layout {
	t.Helper()
	opts.Disk = cmp.Or(opts.Disk, t.TempDir()+"/disk.img")
	opts.Image = cmp.Or(opts.Image, disktest.Release(t, disktest.Manifest("v1.36.3")))
	require.NoError(t, disk.Install(t.Context(), opts))
	l, err := disk.Read(opts.Disk)
	require.NoError(t, err)
	return l
}

func TestInstallOverAnOldNodeSparesOnlyTheFirmware(t *testing.T) {
	l := install(t, disk.InstallOptions{Size: 3 << 30})
	firmware := bytes.Repeat([]byte("firmware"), (32*mib-4096)/8)
	writeAt(t, l.Path, 4096, firmware)
	writeAt(t, l.Path, l.SlotB.Offset, readAt(t, l.Path, l.SlotA.Offset, 2*mib))
	require.NoError(t, l.State().Write(bootenv.State{Committed: bootenv.B}))
	_, err := l.Manifest(bootenv.B)
	require.NoError(t, err)

	assert.Equal(t, l, install(t, disk.InstallOptions{Disk: l.Path, Image: disktest.Release(t, disktest.Manifest("v1.36.4"))}))

	assert.True(t, bytes.Equal(firmware, readAt(t, l.Path, 4096, int64(len(firmware)))))
	m, err := l.Manifest(bootenv.A)
	require.NoError(t, err)
	assert.Equal(t, "v1.36.4", m.Version.String())
	_, err = l.Manifest(bootenv.B)
	assert.ErrorContains(t, err, "slot B: it is empty")
	copies, err := l.State().Copies()
	require.NoError(t, err)
	fresh := bootenv.State{Sequence: 1, Committed: bootenv.A}
	assert.Equal(t, []bootenv.State{fresh, fresh}, copies)
}

func TestInstallFromAURL(t *testing.T) {
	release := disktest.Release(t, disktest.Manifest("v1.36.3"))
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(release))))
	defer server.Close()
	opts := disk.InstallOptions{Disk: t.TempDir() + "/disk.img", Image: server.URL + "/" + filepath.Base(release)}
	require.ErrorIs(t, disk.Install(t.Context(), opts), image.ErrUnverifiable)
	assert.NoFileExists(t, opts.Disk)

	opts.Checksum = fmt.Sprintf("sha256:%x", sha256.Sum256(readFile(t, release)))
	_, err := install(t, opts).Manifest(bootenv.A)
	assert.NoError(t, err)
}

func TestRefusedInstallChangesNothing(t *testing.T) {
	l := install(t, disk.InstallOptions{})
	before, err := os.Stat(l.Path)
	require.NoError(t, err)
	good := disktest.Release(t, disktest.Manifest("v1.36.4"))
	file := func(data []byte) string {
		path := t.TempDir() + "/release"
		writeAt(t, path, 0, data)
		return path
	}
	with := func(change func(*manifest.Manifest)) string {
		m := disktest.Manifest("v1.36.4")
		change(&m)
		return disktest.Release(t, m)
	}
	data := readFile(t, good)
	unsealed := t.TempDir() + "/unsealed"
	require.NoError(t, image.Pack(t.Context(), disktest.Ext4(t), unsealed, disktest.Manifest("v1.36.4"), image.PackOptions{}))
	for cause, opts := range map[string]disk.InstallOptions{
		"not a release":        {Image: file([]byte("<html>Not found</html>"))},
		"that a node can boot": {Image: unsealed},
		"":                     {Image: file(data[:len(data)-10])},
		"wrong checksum":       {Image: good, Checksum: strings.Repeat("0", 64)},
		"unknown board":        {Image: with(func(m *manifest.Manifest) { m.Board = "toaster" })},
		"is built for":         {Image: with(func(m *manifest.Manifest) { m.Arch = "amd64" })},
		"needs disk format 2":  {Image: with(func(m *manifest.Manifest) { m.Formats.Disk = 2 })},
		"too small":            {Image: good, Size: 2 << 30},
		"two files named":      {Image: good, Config: []disk.File{{Name: "BOOT.SCR"}}},
		"the release itself":   {Image: l.Path},
		"declined": {Image: good, Size: 4 << 30,
			Confirm: func(manifest.Manifest, int64) error { return errors.New("declined") }},
	} {
		opts.Disk = l.Path
		assert.ErrorContains(t, disk.Install(t.Context(), opts), cause)
		after, err := os.Stat(l.Path)
		require.NoError(t, err)
		assert.Equal(t, before.ModTime(), after.ModTime(), cause)
	}
	left, err := os.ReadDir(filepath.Dir(l.Path))
	require.NoError(t, err)
	assert.Len(t, left, 1, "scratch files are removed")
}

func TestScratchGoesWhereThereIsRoom(t *testing.T) {
	dir := t.TempDir()
	parents := []string{dir + "/no-tmp", dir}
	scratch, err := disk.MakeScratch(parents, mib)
	require.NoError(t, err)
	assert.Equal(t, dir, filepath.Dir(scratch))

	_, err = disk.MakeScratch(parents, 1<<60)
	assert.Regexp(t, `(?s)TMPDIR.*no-tmp: no such file.*MiB are free`, err)
}

// cancellingReader is a backup that cancels the install when it is read, which is after the slot is written.
type cancellingReader struct{ cancel context.CancelFunc }

func (r cancellingReader) ReadAt(data []byte, _ int64) (int, error) {
	r.cancel()
	return len(data), nil
}

func TestAnInstallThatIsInterruptedHalfwaySaysSo(t *testing.T) {
	l := install(t, disk.InstallOptions{})
	ctx, cancel := context.WithCancel(t.Context())
	err := disk.Install(ctx, disk.InstallOptions{
		Disk: l.Path, Image: disktest.Release(t, disktest.Manifest("v1.36.4")),
		Backup: io.NewSectionReader(cancellingReader{cancel}, 0, 2*mib),
	})
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorContains(t, err, l.Path+" is half written and won't boot, so install again")
}
