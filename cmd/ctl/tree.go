package main

import "github.com/spf13/cobra"

// groups are the commands that only hold others.
var groups = map[string]string{
	"backup":    "Send, check and restore encrypted backups",
	"user":      "Give people named credentials, and take them back",
	"secrets":   "Encrypt the Secrets in etcd, and change the key",
	"bootenv":   "Read the boot state",
	"catalog":   "Publish releases in a catalog",
	"config":    "Work with a node's configuration",
	"create":    "Make starting files, manifests or a whole cluster's files",
	"data":      "See and free the room on this node's data partition",
	"etcd":      "Back up, restore and maintain this node's etcd",
	"image":     "Build, check and flash release files",
	"manifests": "Check the manifests of a release",
	"node":      "Manage the nodes of a cluster",
	"sandbox":   "Run a cluster in namespaces on this machine; this is no security boundary",
	"upgrade":   "Plan an upgrade, or apply one by hand",
	"vm":        "Run a node in QEMU",
}

// registered holds each group's commands; the top level's are under "". Every
// file adds its own, so those that need Linux are absent elsewhere.
var registered = map[string][]func() *cobra.Command{}

func register(group string, commands ...func() *cobra.Command) {
	registered[group] = append(registered[group], commands...)
}

func newRoot() *cobra.Command {
	root := newGroup("ctl", "Run and manage monok8s nodes")
	root.Long = root.Short + ".\n\nWith --node [NAME=]ADDRESS[:PORT], and --kubeconfig if need be, " +
		"a command for\n\"this node\" runs there. A FILE is then the workstation's, unless it is node:PATH.\n" +
		"With commas between several nodes, it runs on all of them at once."
	root.SilenceErrors, root.SilenceUsage = true, true
	for name, commands := range registered {
		parent := root
		if name != "" {
			parent = newGroup(name, groups[name])
			root.AddCommand(parent)
		}
		for _, newCommand := range commands {
			parent.AddCommand(newCommand())
		}
	}
	return root
}

func newGroup(name, short string) *cobra.Command {
	return &cobra.Command{
		Use:                        name,
		Short:                      short,
		Args:                       cobra.ArbitraryArgs,
		SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				cmd.PrintErr(cmd.UsageString())
				return usagef("a command is needed")
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return usagef("unknown command %q; did you mean %q?", args[0], near[0])
			}
			return usagef("unknown command %q", args[0])
		},
	}
}
