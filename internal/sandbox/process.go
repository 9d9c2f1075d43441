//go:build linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/retry"
)

// The sandbox's processes are this same program, started under one of these names.
const (
	holderName   = "monok8s-sandbox-holder"
	cleanerName  = "monok8s-sandbox-cleaner"
	firmwareName = "monok8s-sandbox-firmware"
)

// init runs one of the sandbox's processes in place of main. It can't be left to main, because the firmware must set
// its time namespace and capabilities on the first thread, and only init is sure to run there.
func init() {
	if len(os.Args) != 2 {
		return
	}
	var err error
	switch os.Args[0] {
	case holderName:
		err = runHolder(Lifetime(os.Args[1]))
	case cleanerName:
		err = runCleaner(cgroup(os.Args[1]))
	case firmwareName:
		err = runFirmware(os.Args[1])
	default:
		return
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[0], err)
		os.Exit(1)
	}
	os.Exit(0)
}

// newProcess returns one of the sandbox's processes. It gets its own session, where Ctrl-C doesn't reach it.
func newProcess(name, argument string) *exec.Cmd {
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{name, argument}, Env: []string{},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
}

// Lifetime says how long a sandbox runs.
type Lifetime string

const (
	// UntilDown keeps the sandbox running after the process that started it has ended.
	UntilDown Lifetime = "until-down"
	// UntilCallerExits also stops the sandbox when the process that started it ends, even if that is killed.
	UntilCallerExits Lifetime = "until-caller-exits"
)

// StartHolder starts the holder and the network, unless they are running. It switches no node on.
func (s *Sandbox) StartHolder(ctx context.Context, lifetime Lifetime) error {
	if _, err := s.holderPID(ctx); !errors.Is(err, ErrStopped) {
		return err
	}
	log, err := os.Create(s.path(holderLog))
	if err != nil {
		return err
	}
	defer log.Close()
	// A lock or a pipe that this process inherited must not stay open for as long as the holder runs.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("the sandbox needs Linux 6.2 or later: close_range: %w", err)
	}
	holder := newProcess(holderName, string(lifetime))
	holder.Dir, holder.Stderr, holder.SysProcAttr.Cloneflags = s.path(), log, unix.CLONE_NEWNET
	if _, err := holder.StdinPipe(); err != nil { // The holder sees the pipe close when this process ends.
		return err
	}
	if err := holder.Start(); err != nil {
		return fmt.Errorf("starting the holder process in a new network namespace: %w", err)
	}
	exited := make(chan error, 1)
	go func() { exited <- holder.Wait() }()
	err = retry.Every(10*time.Millisecond).Do(ctx, func() error {
		select {
		case end := <-exited:
			words, _ := os.ReadFile(log.Name()) // The exit status is reported either way.
			return retry.Permanent(fmt.Errorf("the sandbox did not start (%w): %s", end, strings.TrimSpace(string(words))))
		default:
			_, err := s.holderPID(ctx)
			return err
		}
	})
	if err != nil {
		_ = holder.Process.Kill() // It fails only if the holder has ended.
	}
	return err
}

func (s *Sandbox) killHolder(ctx context.Context) error {
	pid, err := s.holderPID(ctx)
	if errors.Is(err, ErrStopped) {
		return nil
	} else if err != nil {
		return err
	}
	if err := unix.Kill(pid, unix.SIGKILL); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("killing the holder process %d: %w", pid, err)
	}
	return nil
}

// startCleaner starts the process that removes a cgroup once this process has ended. The cleaner shares the lock, so
// that no new holder starts before it is done.
func startCleaner(group cgroup, held *os.File) error {
	cleaner := newProcess(cleanerName, string(group))
	cleaner.Stderr, cleaner.ExtraFiles = os.Stderr, []*os.File{held}
	if _, err := cleaner.StdinPipe(); err != nil {
		return err
	}
	if err := cleaner.Start(); err != nil {
		return fmt.Errorf("starting the cleaner process: %w", err)
	}
	// The nodes can run on if the cleaner is killed, because takeOver then does its work.
	go cleaner.Wait() //nolint:errcheck
	return nil
}

func runCleaner(group cgroup) error {
	return errors.Join(awaitParentExit(), group.remove())
}

// awaitParentExit returns when the pipe on standard input closes.
func awaitParentExit() error {
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}
