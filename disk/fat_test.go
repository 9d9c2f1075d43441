package disk_test

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
)

func notScript(name string) bool { return name != bootenv.ScriptName }

func mtools(t *testing.T, l disk.Layout, name string, args ...string) string {
	t.Helper()
	return tool(t, name, append([]string{"-i", fmt.Sprintf("%s@@%d", l.Path, l.Boot.Offset)}, args...)...)
}

func TestOtherToolsReadTheBootPartition(t *testing.T) {
	files := []disk.File{
		{Name: "monok8s.yaml", Data: bytes.Repeat([]byte("0123456"), 1000)},
		{Name: "monok8s.yaml2", Data: bytes.Repeat([]byte("x"), 2048)},
		{Name: "an empty file with a long name", Data: []byte{}},
		{Name: "cluster.env", Data: []byte("MKS_NODE_NAME=one\n")},
	}
	l := install(t, disk.InstallOptions{Config: []disk.File{{Name: "old.env", Data: []byte("old")}}})
	require.NoError(t, disk.ReplaceConfig(l.Path, files))

	got, err := l.BootFiles(notScript)
	require.NoError(t, err)
	assert.Equal(t, files, got)
	for _, f := range files {
		assert.Equal(t, string(f.Data), mtools(t, l, "mtype", "::"+f.Name))
	}
	assert.Contains(t, mtools(t, l, "mtype", "::boot.scr"), "monok8s boot script")
	volume := t.TempDir() + "/boot"
	writeAt(t, volume, 0, readAt(t, l.Path, l.Boot.Offset, mib))
	require.NoError(t, os.Truncate(volume, l.Boot.Size))
	tool(t, "fsck.fat", "-n", volume)
}

func TestFilesSavedOnALaptopAreRead(t *testing.T) {
	l := install(t, disk.InstallOptions{Config: []disk.File{
		{Name: "deleted", Data: []byte("a hole")}, {Name: "kept", Data: []byte("kept")},
	}})
	mtools(t, l, "mdel", "::deleted")
	mtools(t, l, "mmd", "::System Volume Information")
	want := []disk.File{{Name: "kept", Data: []byte("kept")}}
	for _, name := range []string{"monok8s.yaml.txt", "MONOK8S.YML", "cluster.env"} {
		f := disk.File{Name: name, Data: bytes.Repeat([]byte(name), 500)}
		source := t.TempDir() + "/file"
		writeAt(t, source, 0, f.Data)
		mtools(t, l, "mcopy", source, "::"+name)
		want = append(want, f)
	}
	got, err := l.BootFiles(notScript)
	require.NoError(t, err)
	assert.ElementsMatch(t, want, got)
}

func TestDamagedBootPartitionIsAnError(t *testing.T) {
	l := install(t, disk.InstallOptions{})
	volume, err := disk.MakeFAT(l.Boot, []disk.File{{Name: "monok8s.yaml", Data: make([]byte, 5000)}})
	require.NoError(t, err)
	const firstLink = 8*512 + 2*2
	for name, c := range map[string]struct {
		at    int64
		bytes []byte
		cause string
	}{
		"a chain that loops":      {firstLink, []byte{2, 0}, "damaged"},
		"a chain that ends early": {firstLink, []byte{0xff, 0xff}, "damaged"},
		"a chain into free space": {firstLink + 2, []byte{9, 0}, "damaged"},
		"no cluster size":         {13, []byte{0}, "no FAT16"},
	} {
		writeAt(t, l.Path, l.Boot.Offset, volume)
		writeAt(t, l.Path, l.Boot.Offset+c.at, c.bytes)
		_, err := l.BootFiles(notScript)
		assert.ErrorContains(t, err, c.cause, name)
	}
}
