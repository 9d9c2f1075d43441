package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"monok8s.io/monok8s/internal/remote"
)

// planRemote runs on the node, which knows the command and so which arguments are files.
func planRemote(args []string) (plan remote.Plan, err error) {
	cmd, rest, _ := newRoot().Find(args) // On an error, cmd is the root, which is no node command.
	name := strings.TrimPrefix(cmd.CommandPath(), "ctl ")
	use, ok := nodeCommands[name]
	if !ok {
		return plan, errors.New("--node takes one of " + nodeCommandList())
	}
	cmd.InitDefaultHelpFlag()
	if err := cmd.ParseFlags(rest); err != nil {
		return plan, err
	}
	// Put the flags first, so that the arguments are unambiguous.
	plan.Args = strings.Fields(name)
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if f.Name == "key" && strings.HasPrefix(name, "backup ") { // It is a file on the workstation.
			plan.Args, plan.Reads = append(plan.Args, "--key", f.Value.String()), append(plan.Reads, len(plan.Args)+1)
		} else {
			plan.Args = append(plan.Args, fmt.Sprintf("--%s=%s", f.Name, f.Value))
		}
	})
	plan.Args = append(plan.Args, "--")
	words := cmd.Flags().Args()
	adminFlags, forViewers := viewerCommands[name]
	// A destination could be any host or folder. The audit log has the command line of each exec.
	adminWords := name == "backup list" && len(words) > 0 || name == "logs" && slices.Contains(words, auditLog)
	plan.ForViewers = forViewers && !adminWords && !slices.ContainsFunc(adminFlags, cmd.Flags().Changed)
	if name == "support" && len(words) == 0 {
		words = []string{defaultBundle}
	}
	for _, word := range words {
		path, onNode := strings.CutPrefix(word, "node:")
		switch {
		case use == noFiles || cmd.Flags().Changed("help") || strings.Contains(word, "://"):
		case onNode:
			word = filepath.Join("/", path)
		case use == readsFiles:
			plan.Reads = append(plan.Reads, len(plan.Args))
		default:
			plan.Writes = append(plan.Writes, len(plan.Args))
		}
		plan.Args = append(plan.Args, word)
	}
	return plan, nil
}
