package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/sandbox"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/status"
)

func init() {
	register("sandbox", newSandboxStatus, newSandboxConsole, newSandboxDown)
	for _, fault := range sandboxFaults {
		register("sandbox", fault.command)
	}
}

const defaultSandboxDir = "out/sandbox"

// newSandboxCommand adds --dir to a command, and says what to do about the errors that any of them can meet.
func newSandboxCommand(cmd *cobra.Command, run func(dir string, args []string) error) *cobra.Command {
	dir := cmd.Flags().String("dir", defaultSandboxDir, "the sandbox's `folder`")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *dir == "" {
			return usagef("--dir is empty")
		}
		err, where := run(*dir, args), flagUnlessDefault("dir", *dir, defaultSandboxDir)
		off, isOff := errors.AsType[sandbox.OffError](err)
		switch {
		case isOff:
			return fmt.Errorf("%w; `ctl sandbox start %s%s` switches it on", err, off.Node, where)
		case errors.Is(err, sandbox.ErrNoSandbox):
			return fmt.Errorf("%w; `ctl sandbox up --image FILE%s` starts one", err, where)
		case errors.Is(err, sandbox.ErrStopped):
			return fmt.Errorf("%w; `ctl sandbox up%s` boots its nodes again", err, where)
		case errors.Is(err, sandbox.ErrInstalledDifferently):
			return fmt.Errorf("%w; run `ctl sandbox down%s` first, which deletes its nodes, or use another --dir", err, where)
		}
		return err
	}
	return cmd
}

func openSandboxNode(dir, name string) (sandbox.Node, error) {
	s, err := sandbox.Open(dir)
	if err != nil {
		return sandbox.Node{}, err
	}
	return s.Node(name)
}

// sandboxFault is a command that causes or ends a fault. Its result completes "NODE is".
type sandboxFault struct {
	action        sandbox.Action
	short, result string
}

var sandboxFaults = []sandboxFault{
	{sandbox.Cut, "Cut a node's power; what it has not synced to its data partition is lost", "off"},
	{sandbox.Start, "Switch a node on, without waiting for it to boot", "on"},
	{sandbox.Partition, "Drop all of a node's traffic until heal, also across reboots", "partitioned"},
	{sandbox.Heal, "End a node's partition", "connected"},
}

func (f sandboxFault) command() *cobra.Command {
	cmd := &cobra.Command{Use: string(f.action) + " NODE", Short: f.short, Args: cobra.ExactArgs(1)}
	return newSandboxCommand(cmd, func(dir string, args []string) error {
		node, err := openSandboxNode(dir, args[0])
		if err != nil {
			return err
		}
		changed, err := node.Do(cmd.Context(), f.action)
		switch {
		case err != nil:
			return err
		case changed:
			cmd.PrintErrf("%s is now %s.\n", node.Name(), f.result)
		default:
			cmd.PrintErrf("%s is %s already.\n", node.Name(), f.result)
		}
		return nil
	})
}

func newSandboxStatus() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show each node's power, network and release", Args: cobra.NoArgs}
	out := addOutputFlag(cmd)
	return newSandboxCommand(cmd, func(dir string, _ []string) error {
		s, err := sandbox.Open(dir)
		if err != nil {
			return err
		}
		now, err := s.Status(cmd.Context())
		if err != nil {
			return err
		}
		if !now.Running {
			cmd.PrintErrf("The sandbox is not running. `ctl sandbox up%s` boots its nodes again.\n",
				flagUnlessDefault("dir", dir, defaultSandboxDir))
		}
		return out.print(cmd, now, func(w io.Writer) { printSandboxNodes(w, now.Nodes) })
	})
}

func printSandboxNodes(w io.Writer, nodes []sandbox.NodeStatus) {
	rows := [][]string{{"NODE", "ADDRESS", "NETWORK", "RELEASE", "SLOT", "STATE"}}
	for _, node := range nodes {
		network, state := "connected", "Off"
		if node.Partitioned {
			network = "partitioned"
		}
		switch {
		case node.Ready:
			state = "Ready"
		case node.On:
			state = "Booting, waiting for " + node.WaitingFor
		case node.Failure != "":
			state = "Off: " + node.Failure
		}
		state, _, _ = strings.Cut(text.Printable(state), "\n")
		rows = append(rows, []string{
			node.Name, node.Address.String(), network, cmp.Or(node.Version, "-"), cmp.Or(node.Slot, "-"), state,
		})
	}
	status.WriteTable(w, rows)
}

func newSandboxConsole() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "console NODE",
		Short: "Print a node's console output, from all of its boots",
		Args:  cobra.ExactArgs(1),
	}
	return newSandboxCommand(cmd, func(dir string, args []string) error {
		node, err := openSandboxNode(dir, args[0])
		if err != nil {
			return err
		}
		console, err := node.Console()
		if err == nil {
			_, err = io.WriteString(cmd.OutOrStdout(), console)
		}
		return err
	})
}

func newSandboxDown() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "down",
		Short: "Stop all nodes and delete their disks, leaving the host as it was",
		Args:  cobra.NoArgs,
	}
	return newSandboxCommand(cmd, func(dir string, _ []string) error {
		s, err := sandbox.Open(dir)
		if err == nil {
			err = s.Down(cmd.Context())
		}
		switch {
		case errors.Is(err, sandbox.ErrNoSandbox):
			cmd.PrintErrf("There is no sandbox in %s.\n", dir)
		case err != nil:
			return err
		default:
			cmd.PrintErrf("The sandbox in %s is stopped, and its disks are deleted.\n", dir)
		}
		return nil
	})
}
