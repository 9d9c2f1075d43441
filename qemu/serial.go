package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"monok8s.io/monok8s/internal/retry"
)

// maxSocketPath is the shorter of Linux's and macOS's limits.
const maxSocketPath = 103

// send types keys on the serial line, and returns once QEMU has taken them all.
//
// QEMU serves one client at a time, and stalls the guest if that one doesn't
// read. So nobody stays connected: output is read from the log, and any number
// of programs can share the console.
func (vm *VM) send(ctx context.Context, keys string) error {
	conn, err := dialSocket(ctx, vm.path(consoleSocket))
	if err != nil {
		return errors.Join(vm.checkRunning(), err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	drained := make(chan error, 1)
	go func() {
		_, err := io.Copy(io.Discard, conn)
		drained <- err
	}()
	if _, err = io.WriteString(conn, keys); err == nil {
		err = errors.Join(conn.CloseWrite(), <-drained)
	}
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("the console takes no input: %w", ctx.Err())
	}
	return err
}

func dialSocket(ctx context.Context, path string) (*net.UnixConn, error) {
	if len(path) > maxSocketPath {
		dir, err := os.MkdirTemp("/tmp", "ctl-vm-") // $TMPDIR may be the reason that path is long.
		if err != nil {
			return nil, err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		short := filepath.Join(dir, consoleSocket)
		if err := os.Symlink(path, short); err != nil {
			return nil, err
		}
		path = short
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

// receive returns the log from offset on, waiting until there is any.
func (vm *VM) receive(ctx context.Context, offset int64) ([]byte, error) {
	for {
		// Check before reading, so that QEMU's last output is still read after it has exited.
		stopped := vm.checkRunning()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		data, err := vm.readLog(offset)
		if len(data) > 0 || err != nil {
			return data, err
		}
		if stopped != nil {
			return nil, stopped
		}
		if err := retry.Sleep(ctx, 20*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func (vm *VM) readLog(offset int64) ([]byte, error) {
	f, err := os.Open(vm.path(consoleLog))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if _, err := f.Seek(offset, io.SeekStart); err != nil {
		return nil, err
	}
	return io.ReadAll(f)
}

// logSize returns 0 for a missing log. The next read reports that error.
func (vm *VM) logSize() int64 {
	info, err := os.Stat(vm.path(consoleLog))
	if err != nil {
		return 0
	}
	return info.Size()
}
