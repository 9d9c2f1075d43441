//go:build linux

package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

// holder owns the bridge and the nodes' machines. Its process is in the gateway's network namespace, and its working
// folder is the sandbox's state folder.
type holder struct {
	// machines has node-1 first.
	machines [MaxNodes]*machine
}

// runHolder answers requests until the sandbox should stop. It leaves the stopping itself to the cleaner.
func runHolder(lifetime Lifetime) error {
	held, err := takeOver(context.Background(), ".")
	if err != nil {
		return err
	}
	defer held.Close()
	group, err := cgroupOf(".")
	if err != nil {
		return err
	}
	if err := inOrder(func() error { return startCleaner(group, held) }, group.create); err != nil {
		return err
	}
	network, err := newBridge()
	if err != nil {
		return err
	}
	var h holder
	for i := range h.machines {
		id := nodeID(i + 1)
		h.machines[i] = &machine{id: id, bridge: network, cgroup: group.child(id.name())}
	}
	if err := os.RemoveAll(holderSocket); err != nil {
		return err
	}
	listener, err := net.Listen("unix", holderSocket)
	if err != nil {
		return err
	}

	ended := make(chan error)
	go func() { ended <- h.serve(listener) }()
	go func() { ended <- awaitSocketRemoval() }()
	if lifetime == UntilCallerExits {
		go func() { ended <- awaitParentExit() }()
	}
	return <-ended
}

// awaitSocketRemoval returns when no command can reach the holder any more, as after `rm -r` of the sandbox's folder.
func awaitSocketRemoval() error {
	for {
		if _, err := os.Stat(holderSocket); err != nil {
			return fmt.Errorf("stopping, because the socket is gone: %w", err)
		}
		time.Sleep(time.Second)
	}
}

func (h *holder) serve(listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go h.answer(conn)
	}
}

func (h *holder) answer(conn net.Conn) {
	defer conn.Close()
	var r request
	if json.NewDecoder(conn).Decode(&r) != nil {
		return // A caller that only wants the holder's process ID sends nothing.
	}
	result, err := h.carryOut(r)
	if err != nil {
		result.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(result) // The caller may have been interrupted.
}

func (h *holder) carryOut(r request) (result response, err error) {
	if r.Node < 1 || r.Node > MaxNodes {
		return result, fmt.Errorf("there is no node number %d", r.Node)
	}
	m := h.machines[r.Node-1]
	switch r.Action {
	case inspect:
	case Start:
		result.Changed, err = m.start()
	case Cut:
		result.Changed, err = m.cut()
	case Partition, Heal:
		result.Changed, err = m.setLink(&m.state.Partitioned, r.Action == Partition)
	case Unplug, Plug:
		result.Changed, err = m.setLink(&m.state.Unplugged, r.Action == Unplug)
	default:
		err = errors.New("the running sandbox was started by another version of ctl, which can't " + string(r.Action))
	}
	result.State = m.currentState()
	return result, err
}
