//go:build linux

// Package backuptest starts a real S3 server for a test.
package backuptest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"monok8s.io/monok8s/backup/destination"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/testkit/isolate"
)

// Loopback is the address of any free port on this machine.
const Loopback = "127.0.0.1:0"

// Isolate is isolate.Test with a loopback that works, so that neither a client nor the server can reach another host.
func Isolate(t *testing.T) bool {
	t.Helper()
	if !isolate.Test(t) {
		return false
	}
	require.NoError(t, netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}))
	return true
}

// StartS3 runs MinIO with one empty bucket until the test ends, and returns a destination in that bucket. The address
// is Loopback, or has a port. enter, if given, is the start of a command line that executes the rest in a network
// namespace, as nsenter does.
func StartS3(t testing.TB, address string, enter ...string) destination.Settings {
	t.Helper()
	minio, err := exec.LookPath("minio")
	require.NoError(t, err, "`make deps-test` installs it")
	if address == Loopback {
		listener, err := net.Listen("tcp", address)
		require.NoError(t, err)
		address = listener.Addr().String()
		require.NoError(t, listener.Close())
	}
	dir, user, password := t.TempDir(), "monok8s", rand.Text()
	// MinIO takes a folder that it finds at its first start as a bucket. So no client has to enter its namespace.
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "data", "bucket"), 0o700))
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	defer log.Close()

	line := slices.Concat(enter, []string{minio, "server", "--address", address, "--certs-dir", dir, dir + "/data"})
	server := exec.Command(line[0], line[1:]...)
	server.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "MINIO_ROOT_USER=" + user, "MINIO_ROOT_PASSWORD=" + password,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
		"MINIO_CI_CD=on", // It then takes less memory, and accepts a folder on the root disk.
	}
	server.Stdout, server.Stderr = log, log
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, server.Start())
	running, ended := context.WithCancel(context.Background())
	go func() {
		_ = server.Wait() // It is killed, or its log has the cause.
		ended()
	}()
	t.Cleanup(func() {
		_ = server.Process.Kill() // It may have ended.
		<-running.Done()
	})

	starting, cancel := context.WithTimeout(running, 2*time.Minute)
	defer cancel()
	require.NoError(t, retry.Every(20*time.Millisecond).Do(starting, func() error {
		said, err := os.ReadFile(log.Name())
		if !strings.Contains(string(said), "API: http") {
			return errors.Join(err, fmt.Errorf("minio has not started:\n%s", said))
		}
		return nil
	}))
	place := "http://" + address + "/bucket/site"
	return destination.Settings{Place: place, Login: user + ":" + password}
}
