//go:build e2e

package qemu_test

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/qemu"
	"monok8s.io/monok8s/qemu/qemutest"
)

func TestBootWithCtlVMUpConsoleAndDown(t *testing.T) {
	t.Parallel()
	// Commas and spaces matter to QEMU's options, and the length to its socket.
	dir := filepath.Join(t.TempDir(), "my vm, "+strings.Repeat("x", 100))
	t.Cleanup(func() {
		if vm, err := qemu.Open(dir); err == nil {
			assert.NoError(t, vm.Kill(context.Background()))
		}
	})
	command := func(args ...string) *exec.Cmd {
		return exec.CommandContext(t.Context(), qemutest.Ctl(t), append(append([]string{"vm"}, args...), "--dir", dir)...)
	}
	ctl := func(args ...string) string {
		t.Helper()
		output, err := command(args...).CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	config := filepath.Join(t.TempDir(), "any name.yml")
	require.NoError(t, os.WriteFile(config, []byte(qemu.DefaultConfig), 0o644))
	up := []string{
		"up", "--image", first.File(t), "--config", config, "--memory", "1024", "--timeout", "3m",
		"--kubeconfig", filepath.Join(dir, "kubeconfig"),
	}
	const ready = "monok8s-vm is Ready, with v1.36.3 on slot A"

	output := ctl(up...)
	assert.Contains(t, output, "ConfigureNetwork")
	assert.Contains(t, output, ready)
	vm, err := qemu.Open(dir)
	require.NoError(t, err)

	// The user leaves a shell open, with half a line in it.
	console := command("console")
	keys, err := console.StdinPipe()
	require.NoError(t, err)
	screen, err := console.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, console.Start())
	for _, step := range [][2]string{
		{"", "monok8s> "}, {"shell\r", "# "}, {"echo $((6*7)) | busybox tee /var/answer\r", "42"}, {"half a", "half a"},
	} {
		_, err := io.WriteString(keys, step[0])
		require.NoError(t, err)
		readUntil(t, screen, step[1])
	}
	_, err = keys.Write([]byte{qemu.LeaveKey})
	require.NoError(t, err)
	require.NoError(t, console.Wait())

	output = ctl(up...)
	assert.Contains(t, output, "running already")
	assert.Contains(t, output, ready)

	assert.NotContains(t, ctl("down"), "power was cut")
	assert.False(t, vm.Running())

	assert.Contains(t, ctl(up...), ready)
	answer, err := vm.Console().Run(t.Context(), "shell busybox cat /var/answer")
	require.NoError(t, err)
	assert.Equal(t, "42\n", answer)
	assert.Contains(t, ctl("down", "--timeout", "0"), "power was cut")
	assert.False(t, vm.Running())
}

func readUntil(t *testing.T, r io.Reader, text string) {
	t.Helper()
	var seen strings.Builder
	for !strings.Contains(seen.String(), text) {
		_, err := io.CopyN(&seen, r, 1)
		require.NoError(t, err, "waiting for %q after %q", text, seen.String())
	}
}
