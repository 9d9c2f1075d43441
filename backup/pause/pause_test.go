//go:build linux

package pause

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/testkit/isolate"
)

// startPod runs a process that has a folder mounted, in a mount namespace of its own, and appends to its file "log".
func startPod(t *testing.T, dir string) (pid int) {
	require.NoError(t, os.MkdirAll(dir, 0o700))
	const script = `mount --bind "$1" "$2" && echo started && while echo >>"$2/log"; do sleep 0.01; done`
	pod := exec.Command("sh", "-c", script, "sh", dir, t.TempDir())
	pod.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS, Setpgid: true, Pdeathsig: unix.SIGKILL}
	out, err := pod.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, pod.Start())
	t.Cleanup(func() {
		_ = unix.Kill(-pod.Process.Pid, unix.SIGKILL)
		_ = pod.Wait()
	})
	require.True(t, bufio.NewScanner(out).Scan())
	return pod.Process.Pid
}

func logSize(dir string) int {
	log, _ := os.ReadFile(dir + "/log")
	return len(log)
}

func requireWrites(t *testing.T, dir string) {
	t.Helper()
	before := logSize(dir)
	require.Eventually(t, func() bool { return logSize(dir) > before+2 }, time.Minute, 5*time.Millisecond)
}

func TestOnlyThePodsOfAVolumeStandStill(t *testing.T) {
	if !isolate.Test(t) {
		return
	}
	p, volume := Pauser{Record: t.TempDir() + "/paused"}, t.TempDir()+"/my volume"
	subPath, other := volume+"/part", volume+"2"
	for _, dir := range []string{volume, subPath, other} {
		startPod(t, dir)
	}
	require.NoError(t, p.During(t.Context(), []string{volume}, time.Minute, func(context.Context) error {
		before := logSize(volume) + logSize(subPath)
		requireWrites(t, other)
		require.Equal(t, before, logSize(volume)+logSize(subPath))
		return nil
	}))
	requireWrites(t, volume)
	requireWrites(t, subPath)
	require.NoFileExists(t, p.Record)
}

func TestPodsGoOnAtTheLimitWhileTheWorkHangs(t *testing.T) {
	if !isolate.Test(t) {
		return
	}
	p, volume := Pauser{Record: t.TempDir() + "/paused"}, t.TempDir()
	startPod(t, volume)
	err := p.During(t.Context(), []string{volume}, 20*time.Millisecond, func(context.Context) error {
		requireWrites(t, volume)
		return nil
	})
	require.ErrorIs(t, err, ErrTooLong)
}

func TestNextPauseResumesThePodsOfABackupThatHasDied(t *testing.T) {
	if !isolate.Test(t) {
		return
	}
	p, volume, other := Pauser{Record: t.TempDir() + "/paused"}, t.TempDir(), t.TempDir()
	pid := startPod(t, volume)
	startPod(t, other)
	require.NoError(t, os.WriteFile(p.Record, fmt.Append(nil, pid), 0o600))
	require.NoError(t, unix.Kill(pid, unix.SIGSTOP))

	require.NoError(t, p.During(t.Context(), []string{other}, time.Minute, func(context.Context) error { return nil }))
	requireWrites(t, volume)
}
