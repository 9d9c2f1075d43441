package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/image/manifest"
)

const someBackup = "../../kubeadm/testdata/backup-1.tar.zst"

func restoring(t *testing.T, release string, backupFormat int, flags ...string) (path string, got outcome) {
	m := disktest.Manifest(release)
	m.Formats.Backup, m.Kubernetes = backupFormat, &manifest.Kubernetes{
		Version: m.Version, Images: manifest.Images{Etcd: "etcd:3.6.17-0"},
	}
	path = filepath.Join(t.TempDir(), "disk.img")
	return path, ctl(t, append([]string{
		"install", "--disk", path, "--image", disktest.Release(t, m), "--restore", someBackup,
	}, flags...)...)
}

func TestInstallLeavesABackupForTheFirstBootOnly(t *testing.T) {
	path, got := restoring(t, "v1.36.3", 1)
	require.Zero(t, got.code, got.stderr)
	layout, err := disk.Read(path)
	require.NoError(t, err)
	files, err := layout.BootFiles(func(name string) bool { return name == "monok8s.yaml" })
	require.NoError(t, err)
	assert.Contains(t, string(files[0].Data), "nodeName: edge-1")

	require.Error(t, layout.TakeBackup(func(io.Reader) error { return errors.New("the disk is full") }))
	want, err := os.ReadFile(someBackup)
	require.NoError(t, err)
	var taken []byte
	require.NoError(t, layout.TakeBackup(func(r io.Reader) (err error) { taken, err = io.ReadAll(r); return err }))
	assert.Equal(t, want, taken)
	assert.Zero(t, layout.BackupSize())
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	left := make([]byte, 1<<20)
	_, err = file.ReadAt(left, layout.SlotB.Offset)
	require.NoError(t, err)
	assert.Equal(t, make([]byte, len(left)), left, "the cluster's keys are still in slot B")
}

func TestInstallOfABackupThatWouldNotComeBackMakesNoDisk(t *testing.T) {
	other := filepath.Join(t.TempDir(), "cluster.env")
	require.NoError(t, os.WriteFile(other, []byte("MKS_NODE_NAME=edge-2\n"), 0o600))
	refused := func(cause, release string, backupFormat int, flags ...string) {
		path, got := restoring(t, release, backupFormat, flags...)
		assert.Equal(t, 1, got.code)
		assert.Contains(t, got.stderr, cause)
		assert.NoFileExists(t, path)
	}
	refused("can't restore a backup", "v1.36.3", 0)
	refused("the backup is of Kubernetes v1.36.3", "v1.35.4", 1)
	refused("spec.nodeName", "v1.36.3", 1, "--config", other)
	refused("can't be read as a backup", "v1.36.3", 1, "--restore", other)
}

func TestInstallOfABackupOnAnotherBoxGivesItAnotherAddress(t *testing.T) {
	path, got := restoring(t, "v1.36.3", 1, "--address", "198.51.100.7/24", "--gateway", "198.51.100.1")
	require.Zero(t, got.code, got.stderr)
	layout, err := disk.Read(path)
	require.NoError(t, err)
	files, err := layout.BootFiles(config.IsConfigFile)
	require.NoError(t, err)
	assert.Contains(t, string(files[0].Data), "managementCIDR: 198.51.100.7/24")
	assert.Contains(t, string(files[0].Data), "managementGateway: 198.51.100.1")

	for flags, cause := range map[string]string{
		"--address 198.51.100.7": "is like 192.0.2.20/24", "--gateway 198.51.100.1": "--gateway needs --address",
		"--volumes-only": "--volumes-only needs --key", "--restore " + t.TempDir(): "give --key",
	} {
		path, got := restoring(t, "v1.36.3", 1, strings.Fields(flags)...)
		assert.Equal(t, 2, got.code, flags)
		assert.Contains(t, got.stderr, cause)
		assert.NoFileExists(t, path)
	}
}
