//go:build linux

// Package sandbox runs whole nodes on the host's kernel, each in its own namespaces and on a loop disk, joined by a
// bridge with no uplink. It needs root. It is no security boundary: root on a node is root on the host.
//
// A background process, the holder, owns the bridge and plays each node's firmware. Commands reach it through a socket
// in the sandbox's folder. The holder has no orderly shutdown: however it ends, a second process, the cleaner, kills
// the nodes and removes their cgroups. Only the files in the folder outlive those two, so a killed holder, a reboot of
// the host and Down all leave the same state behind.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"monok8s.io/monok8s/internal/lock"
	"monok8s.io/monok8s/internal/retry"
)

// The names in the user's folder. Everything in stateDir belongs to the sandbox.
const (
	kubeconfigFile = "kubeconfig"
	stateDir       = "sandbox-state"
)

// The names in stateDir, beside a folder for each node.
const (
	commandLock  = "command.lock" // held while a command installs, starts or removes the sandbox
	holderLock   = "holder.lock"  // held until both the holder and the cleaner have ended
	holderSocket = "holder.sock"
	holderLog    = "holder.log"
	recordFile   = "installed.json"
	clusterDir   = "cluster"
	madeDirFile  = "made-folder" // exists if the user's folder did not exist before the sandbox
)

// stopTimeout bounds each wait for the kernel to end processes or to release a disk.
const stopTimeout = time.Minute

var (
	// ErrNoSandbox means that a folder holds no sandbox.
	ErrNoSandbox = errors.New("there is no sandbox")
	// ErrStopped means that the sandbox's disks exist, but its holder is not running.
	ErrStopped = errors.New("the sandbox is not running: its holder process was killed, or the host has rebooted")

	errNotRoot = errors.New("the sandbox needs root, for loop devices, mounts and namespaces; use sudo")
)

// Sandbox is a folder with nodes' disks, and the processes that run them. It keeps no state of its own, so any number
// of processes and goroutines may use the same folder.
type Sandbox struct{ dir string }

// Open returns the sandbox in dir, whether it is running or not.
func Open(dir string) (*Sandbox, error) {
	s, err := at(dir)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(s.path()); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s", ErrNoSandbox, dir)
	} else if errors.Is(err, syscall.ENOTDIR) {
		return nil, fmt.Errorf("%s is not a folder", dir)
	} else if err != nil {
		return nil, err
	}
	return s, nil
}

// Create returns the sandbox in dir, and makes one with no nodes if there is none. It starts nothing.
func Create(dir string) (*Sandbox, error) {
	if s, err := Open(dir); !errors.Is(err, ErrNoSandbox) {
		return s, err
	}
	s, err := at(dir)
	if err != nil {
		return nil, err
	}
	if _, err := os.Lstat(s.Kubeconfig()); err == nil {
		return nil, fmt.Errorf("%s is not a sandbox's, and would be overwritten; use another folder", s.Kubeconfig())
	}
	_, missing := os.Stat(s.dir)
	if err := os.MkdirAll(s.dir, 0o755); err != nil {
		return nil, err
	}
	// The folder is private, because the disks hold the cluster's keys.
	if err := os.MkdirAll(s.path(), 0o700); err != nil {
		return nil, err
	}
	if missing != nil {
		return s, os.WriteFile(s.path(madeDirFile), nil, 0o600)
	}
	return s, nil
}

func at(dir string) (*Sandbox, error) {
	if os.Geteuid() != 0 {
		return nil, errNotRoot
	}
	dir, err := filepath.Abs(dir)
	return &Sandbox{dir: dir}, err
}

// Kubeconfig returns the path of the admin's kubeconfig, which Up writes.
func (s *Sandbox) Kubeconfig() string { return filepath.Join(s.dir, kubeconfigFile) }

// path returns the path of something in the state folder.
func (s *Sandbox) path(names ...string) string {
	return filepath.Join(s.dir, stateDir, filepath.Join(names...))
}

// lockCommands waits until no other command is installing, starting or removing the sandbox.
func (s *Sandbox) lockCommands(ctx context.Context) (io.Closer, error) {
	held, err := lock.Take(ctx, s.path(commandLock), retry.Every(50*time.Millisecond))
	if errors.Is(err, lock.ErrHeld) {
		return nil, fmt.Errorf("another command is starting or removing the sandbox in %s: %w", s.dir, ctx.Err())
	}
	if err == nil {
		if _, err = os.Stat(s.path(commandLock)); err != nil {
			held.Close()
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s: another command has just removed it", ErrNoSandbox, s.dir)
	}
	return held, err
}

// Down kills the nodes, waits until the kernel has released all that they used, and deletes the sandbox's files.
// It leaves other files in the folder alone.
func (s *Sandbox) Down(ctx context.Context) error {
	held, err := s.lockCommands(ctx)
	if err != nil {
		return err
	}
	defer held.Close()
	if err := s.killHolder(ctx); err != nil {
		return err
	}
	stopped, err := takeOver(ctx, s.path())
	if err != nil {
		return err
	}
	defer stopped.Close()
	return s.removeFiles()
}

func (s *Sandbox) removeFiles() error {
	_, notOurs := os.Stat(s.path(madeDirFile))
	// The record goes first, so that Up never boots what an interrupted Down has left.
	for _, path := range []string{s.path(recordFile), s.Kubeconfig(), s.path()} {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	if left, err := os.ReadDir(s.dir); err != nil || len(left) > 0 || notOurs != nil {
		return err
	}
	return os.Remove(s.dir)
}

// takeOver waits for the last holder and its cleaner to end, and finishes their work in case both were killed.
// No other holder can start until the result is closed.
func takeOver(ctx context.Context, state string) (*os.File, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*stopTimeout)
	defer cancel()
	held, err := lock.Take(ctx, filepath.Join(state, holderLock), retry.Every(20*time.Millisecond))
	if err != nil {
		return nil, fmt.Errorf("waiting for the sandbox's holder process to end: %w", err)
	}
	group, err := cgroupOf(state)
	if err == nil {
		err = group.remove()
	}
	if err == nil {
		err = awaitDetached(ctx, state)
	}
	if err != nil {
		return nil, errors.Join(err, held.Close())
	}
	return held.(*os.File), nil
}
