//go:build linux

package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Action is something done to a node from outside. Each one may be repeated, and done in any state.
type Action string

const (
	// Start switches the node on. It doesn't wait for the boot.
	Start Action = "start"
	// Cut switches the node off at once. What the node had not synced to its data partition is lost.
	Cut Action = "cut"
	// Partition drops all of the node's traffic, across reboots, until Heal. Its link keeps its carrier.
	Partition Action = "partition"
	// Heal ends a Partition.
	Heal Action = "heal"
	// Unplug takes the carrier from the node's link, across reboots, until Plug.
	Unplug Action = "unplug"
	// Plug ends an Unplug.
	Plug Action = "plug"

	inspect Action = "inspect"
)

// State is what the holder knows about a node.
type State struct {
	On bool `json:"on"`
	// PID is the host's process ID of the node's init. It is 0 while the node is off or between two boots.
	PID         int  `json:"pid,omitempty"`
	Partitioned bool `json:"partitioned"`
	Unplugged   bool `json:"unplugged,omitempty"`
	// Failure says why the node is off, unless it powered itself off or its power was cut.
	Failure string `json:"failure,omitempty"`
}

// A connection to the holder carries one request and one response.
type request struct {
	Action Action `json:"action"`
	Node   nodeID `json:"node"`
}

type response struct {
	State   State  `json:"state"`
	Changed bool   `json:"changed"`
	Error   string `json:"error,omitempty"`
}

func (s *Sandbox) ask(ctx context.Context, r request) (result response, err error) {
	timeout := 3 * stopTimeout // A power cut waits for the freeze, the processes and the disk.
	if r.Action == inspect {
		timeout = 30 * time.Second
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := s.dialHolder(ctx)
	if err != nil {
		return result, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err = json.NewEncoder(conn).Encode(r); err == nil {
		err = json.NewDecoder(conn).Decode(&result)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return result, fmt.Errorf("waiting for the sandbox's holder process to answer: %w", ctx.Err())
	case errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE):
		return result, ErrStopped
	case err == nil && result.Error != "":
		return result, errors.New(result.Error)
	}
	return result, err
}

func (s *Sandbox) dialHolder(ctx context.Context) (*net.UnixConn, error) {
	// The path of a socket holds only 107 bytes, so the folder is named by a descriptor.
	dir, err := os.Open(s.path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s any more", ErrNoSandbox, s.dir)
	} else if err != nil {
		return nil, err
	}
	defer dir.Close()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), holderSocket))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ECONNREFUSED) {
		return nil, ErrStopped
	} else if err != nil {
		return nil, fmt.Errorf("reaching the sandbox's holder process: %w", err)
	}
	return conn.(*net.UnixConn), nil
}

// holderPID asks the kernel who listens on the socket. That works for a holder that hangs, and unlike a PID in a file
// it is never out of date.
func (s *Sandbox) holderPID(ctx context.Context) (int, error) {
	conn, err := s.dialHolder(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	file, err := conn.File()
	if err != nil {
		return 0, err
	}
	defer file.Close()
	peer, err := unix.GetsockoptUcred(int(file.Fd()), unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, err
	}
	if peer.Pid <= 0 {
		return 0, errors.New("the sandbox was started in another PID namespace; run the command there")
	}
	return int(peer.Pid), nil
}
