//go:build linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"strings"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/status"
)

// MaxNodes is the most nodes that one sandbox holds.
const MaxNodes = 16

// The names in a node's folder.
const (
	diskFile    = "disk"
	consoleFile = "console"
)

// ErrBooting means that a node is on, but has not yet mounted its own root file system.
var ErrBooting = errors.New("the node is still booting")

// nodeID counts from 1.
type nodeID int

func (id nodeID) name() string { return fmt.Sprint("node-", int(id)) }

func (id nodeID) address() netip.Addr {
	address := Gateway.Addr().As4()
	address[3] = byte(10 + id)
	return netip.AddrFrom4(address)
}

// Node is one node of a sandbox.
type Node struct {
	sandbox *Sandbox
	id      nodeID
}

// AddNode makes the folder of a node, by its number from 1. The caller installs a release at its DiskPath.
func (s *Sandbox) AddNode(number int) (Node, error) {
	if number < 1 || number > MaxNodes {
		return Node{}, fmt.Errorf("a node's number is between 1 and %d, not %d", MaxNodes, number)
	}
	n := Node{s, nodeID(number)}
	return n, os.MkdirAll(s.path(n.Name()), 0o700)
}

// Nodes returns the sandbox's nodes, in the order of their numbers.
func (s *Sandbox) Nodes() (nodes []Node) {
	for id := nodeID(1); id <= MaxNodes; id++ {
		if _, err := os.Stat(s.path(id.name())); !errors.Is(err, fs.ErrNotExist) {
			nodes = append(nodes, Node{s, id})
		}
	}
	return nodes
}

// Node returns the node with a name.
func (s *Sandbox) Node(name string) (Node, error) {
	var names []string
	for _, n := range s.Nodes() {
		if n.Name() == name {
			return n, nil
		}
		names = append(names, n.Name())
	}
	if len(names) == 0 {
		return Node{}, fmt.Errorf("the sandbox has no node named %q, and no other nodes", name)
	}
	return Node{}, fmt.Errorf("the sandbox has no node named %q; it has %s", name, strings.Join(names, ", "))
}

// Name returns the node's name, such as node-1.
func (n Node) Name() string { return n.id.name() }

// Address returns the address that Up gives the node.
func (n Node) Address() netip.Addr { return n.id.address() }

// DiskPath returns the path of the node's disk image.
func (n Node) DiskPath() string { return n.sandbox.path(n.Name(), diskFile) }

// Do carries out an action, and reports whether it changed anything.
func (n Node) Do(ctx context.Context, action Action) (changed bool, err error) {
	result, err := n.sandbox.ask(ctx, request{action, n.id})
	if err != nil {
		return false, fmt.Errorf("%s %s: %w", action, n.Name(), err)
	}
	return result.Changed, nil
}

// State returns the state of the node's power and link.
func (n Node) State(ctx context.Context) (State, error) {
	result, err := n.sandbox.ask(ctx, request{inspect, n.id})
	return result.State, err
}

// Console returns all that the node has printed, in every boot.
func (n Node) Console() (string, error) {
	text, err := os.ReadFile(n.sandbox.path(n.Name(), consoleFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil // The node has never been on.
	}
	return string(text), err
}

// Path returns where the host sees a file of the running node. No absolute symbolic link may be on the way.
func (s State) Path(name string) string { return pathIn(s.PID, name) }

func pathIn(pid int, name string) string { return fmt.Sprintf("/proc/%d/root%s", pid, name) }

// running returns the node's state if its init has switched to the node's own files. Before that, the same paths lead
// to the host's files.
func (n Node) running(ctx context.Context) (State, error) {
	state, err := n.State(ctx)
	switch {
	case err != nil:
		return state, err
	case state.Failure != "":
		return state, fmt.Errorf("%w: %s", OffError{n.Name()}, state.Failure)
	case !state.On:
		return state, OffError{n.Name()}
	}
	if _, err := os.Stat(state.Path(paths.BootStateEnv)); err != nil {
		return state, ErrBooting
	}
	return state, nil
}

// OffError means that something needs a node which is switched off.
type OffError struct{ Node string }

func (e OffError) Error() string { return e.Node + " is off" }

// Report returns what `ctl status` shows on the node.
func (n Node) Report(ctx context.Context) (status.Report, error) {
	state, err := n.running(ctx)
	if err != nil {
		return status.Report{}, err
	}
	return status.Fetch(ctx, state.Path(paths.StatusSocket))
}
