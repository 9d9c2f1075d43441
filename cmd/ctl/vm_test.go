package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/qemu"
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

func TestVMUpSaysHowToInstallWhatIsMissing(t *testing.T) {
	up := []string{"vm", "up", "--dir", t.TempDir(), "--image", disktest.Release(t, disktest.Manifest("v1.36.3"))}
	assert.Regexp(t, "no firmware.*apt-get install.* u-boot-qemu", ctl(t, append(up, "--firmware", "absent.bin")...).stderr)
	t.Setenv("PATH", t.TempDir())
	assert.Regexp(t, "qemu-system-aarch64 is not installed.*apt-get install.* qemu-system-arm", ctl(t, up...).stderr)
}

func TestVMUpRefusesAnotherBoardsRelease(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("raw", make([]byte, 8192), 0o644))
	require.NoError(t, image.Pack(t.Context(), "raw", "release",
		manifest.Manifest{Version: version.MustParse("v1.36.3"), Board: "toaster"}, image.PackOptions{}))
	got := ctl(t, "vm", "up", "--image", "release")
	assert.Equal(t, 1, got.code)
	assert.Contains(t, got.stderr, "is for the board toaster; a VM takes a release for one of qemu-aarch64, uefi-amd64")
	assert.NoDirExists(t, defaultVMDir)
}

func TestNextStepsNameOnlyWhatIsAtHand(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("PATH", t.TempDir())
	steps := func(program, dir string) string {
		var text strings.Builder
		printNextSteps(&text, program, qemu.Node{Kubeconfig: defaultVMKubeconfig}, dir)
		return text.String()
	}
	downloaded := steps("./ctl", defaultVMDir)
	assert.Contains(t, downloaded, "  kubectl --kubeconfig out/kubeconfig get nodes,pods -A    # install kubectl first\n")
	assert.Contains(t, downloaded, "  ./ctl vm demo --image NEXT_RELEASE  ")
	assert.NotContains(t, downloaded, "make")

	for _, file := range []string{"out/ctl", "out/kubectl", "rootfs/payload/payload.go"} {
		require.NoError(t, durable.WriteFile(file, nil, 0o755))
	}
	assert.Contains(t, steps("out/ctl", defaultVMDir),
		"  out/kubectl --kubeconfig out/kubeconfig get nodes,pods -A\n  make demo  ")
	assert.Contains(t, steps("out/ctl", "my vm"), "  out/ctl vm demo --image NEXT_RELEASE --dir 'my vm'  ")
}
