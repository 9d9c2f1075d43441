package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVMCommandsWithoutAVM(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "vm")
	for _, c := range []struct {
		args []string
		code int
		says string
	}{
		{[]string{"up"}, 2, "name a release with --image"},
		{[]string{"up", "--memory", "3"}, 2, "--memory of at least"},
		{[]string{"down"}, 0, "No VM is running"},
		{[]string{"console"}, 1, "`ctl vm up` starts one"},
		{[]string{"demo"}, 2, "--image"},
		{[]string{"demo", "--image", "next.img.zst"}, 1, "`ctl vm up` starts one"},
	} {
		got := ctl(t, append(append([]string{"vm"}, c.args...), "--dir", dir)...)
		assert.Equal(t, c.code, got.code, c.args)
		assert.Contains(t, got.stderr, c.says)
	}
	assert.NoDirExists(t, dir)
}

func TestVMUpRefusesAnAddressThatTheHostCouldNotReach(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "cluster.env")
	require.NoError(t, os.WriteFile(file, []byte("MKS_MANAGEMENT_CIDR=192.0.2.10/24\n"), 0o644))
	got := ctl(t, "vm", "up", "--dir", dir, "--image", "unread.img.zst", "--config", file)
	assert.Equal(t, 1, got.code)
	assert.Contains(t, got.stderr, "not on the VM's network")
	assert.NoFileExists(t, filepath.Join(dir, "disk.img"))
}
