//go:build linux

package stick

import (
	"crypto/sha256"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
)

func needRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("block devices need root")
	}
}

func TestOnlyUSBDisksThatAreNotTheNodesAreListed(t *testing.T) {
	needRoot(t)
	l, minor := Linux{Root: t.TempDir()}, 0
	dev := func(name string) string { return filepath.Join(l.Root, "dev", name) }
	require.NoError(t, os.MkdirAll(dev(""), 0o755))
	require.NoError(t, os.MkdirAll(l.Root+"/sys/block", 0o755))
	add := func(bus, size, name string, partitions ...string) {
		place := "../devices/" + bus + "/block/" + name
		require.NoError(t, durable.WriteFile(filepath.Join(l.Root, "sys/block", place, "size"), []byte(size+"\n"), 0o644))
		require.NoError(t, os.Symlink(place, l.Root+"/sys/block/"+name))
		for _, partition := range partitions {
			require.NoError(t, durable.WriteFile(filepath.Join(l.Root, "sys/block", place, partition, "partition"), nil, 0o644))
		}
		for _, device := range append(partitions, name) {
			minor++ // No driver has this major number, and the devices are never opened.
			require.NoError(t, unix.Mknod(dev(device), unix.S_IFBLK, int(unix.Mkdev(60, uint32(minor)))))
		}
	}
	add("pci0/ata1", "100", "sda", "sda1")
	add("pci0/usb1/1-1", "100", "sdb", "sdb1", "sdb2")
	add("pci0/usb1/1-2", "100", "sdc")
	add("pci0/usb1/1-3", "0", "sdd")
	add("pci0/usb2/2-1", "100", "sde", "sde1")
	add("pci0/usb2/2-2", "100", "sdf", "sdf1", "sdf2")

	var volumes [][]string
	for _, found := range l.USBDisks() {
		if !l.HoldsAny(found, []disk.Extra{{Device: dev("sde")}, {Device: dev("sdf2")}}) {
			volumes = append(volumes, found.Volumes)
		}
	}
	assert.Equal(t, [][]string{{dev("sdb1"), dev("sdb2")}, {dev("sdc")}}, volumes)
}

func TestAFileSystemIsKnownByItsFirstSector(t *testing.T) {
	for start, want := range map[string]string{
		"\xeb\x76\x90EXFAT   ": "exfat", strings.Repeat(" ", 82) + "FAT32   ": "vfat",
		strings.Repeat(" ", 54) + "FAT16   ": "vfat", "\xeb\x52\x90NTFS    ": "",
	} {
		path := filepath.Join(t.TempDir(), "volume")
		require.NoError(t, os.WriteFile(path, []byte(start), 0o644))
		kind, _, err := probe(path)
		assert.Equal(t, want, kind)
		if want == "" {
			assert.ErrorIs(t, err, errNotForUs)
		}
	}
}

func TestAMountWritesNothingAndObeysNothingOnTheStick(t *testing.T) {
	needRoot(t)
	file := disktest.Ext4(t, disk.File{Name: "/a.img.zst", Data: []byte("a release")})
	_, err := command.Run(t.Context(), "/sbin/tune2fs", "-e", "panic", file)
	require.NoError(t, err)
	checksum := func() [sha256.Size]byte {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		return sha256.Sum256(data)
	}
	before := checksum()
	out, err := command.Run(t.Context(), "/sbin/losetup", "--find", "--show", file)
	require.NoError(t, err)
	device := strings.TrimSpace(string(out))
	held, err := os.Open(device) // The kernel detaches it once this is closed.
	require.NoError(t, err)
	defer held.Close()
	_, err = command.Run(t.Context(), "/sbin/losetup", "--detach", device)
	require.NoError(t, err)
	readOnly := func() bool {
		flag, err := unix.IoctlGetUint32(int(held.Fd()), unix.BLKROGET)
		require.NoError(t, err)
		return flag != 0
	}

	runtime.LockOSThread() // For good: the thread and its mounts end with the test.
	require.NoError(t, unix.Unshare(unix.CLONE_NEWNS))
	require.NoError(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	dir := filepath.Join(t.TempDir(), "stick")
	unmount, err := Linux{}.Mount(device, dir)
	require.NoError(t, err)
	assert.FileExists(t, dir+"/a.img.zst")
	assert.True(t, readOnly())
	mounts, _ := os.ReadFile("/proc/thread-self/mounts") // The next line fails without them.
	assert.Regexp(t, dir+` ext4 ro,nosuid,nodev,noexec,\S*errors=continue`, string(mounts))
	_, err = Linux{}.Mount(device, t.TempDir())
	assert.ErrorContains(t, err, "because it is in use")
	unmount()
	assert.NoFileExists(t, dir+"/a.img.zst")
	assert.False(t, readOnly())
	assert.Equal(t, before, checksum())
}

// Whatever a volume starts with, it gets one of three drivers, and ext4 replays no journal.
func FuzzProbe(f *testing.F) {
	f.Add([]byte("\xeb\x76\x90EXFAT   "))
	f.Add(append(make([]byte, 1080), 0x53, 0xef))
	path := filepath.Join(f.TempDir(), "volume")
	f.Fuzz(func(t *testing.T, start []byte) {
		require.NoError(t, os.WriteFile(path, start, 0o644))
		kind, options, err := probe(path)
		if err != nil {
			require.ErrorIs(t, err, errNotForUs)
			return
		}
		require.Contains(t, []string{"exfat", "vfat", "ext4"}, kind)
		require.Equal(t, kind == "ext4", strings.Contains(options, "noload"))
	})
}
