package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/node/local"
)

func init() {
	register("config", newConfigGet, newConfigApply, newConfigPatch, newConfigConfirm, newConfigRemoveKeys)
	ownCluster = local.This().AgentCredential
}

// minTry leaves time for the agent to notice a config, and for the user to confirm it.
const minTry = 5 * time.Second

func newConfigGet() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get",
		Short: "Print this node's config in force",
		Long: "Print this node's config in force. Each secret reads " + config.Kept +
			", which config apply\ntakes to mean the one that the node has.",
		Args: cobra.NoArgs,
	}
	out, secrets := addOutputFlag(cmd), cmd.Flags().Bool("secrets", false, "print the secrets too")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		inForce, err := local.This().Config()
		if err != nil {
			return err
		}
		if !*secrets {
			inForce = config.Masked(inForce)
		}
		text, err := yaml.Marshal(inForce)
		if err != nil {
			return err
		}
		return out.print(cmd, inForce, func(w io.Writer) { fmt.Fprintf(w, "%s", text) })
	}
	return cmd
}

func newConfigApply() *cobra.Command {
	return newConfigChange(local.This().ApplyConfig, &cobra.Command{
		Use:   "apply FILE...",
		Short: "Put a whole config in force on this node, with no reboot",
		Long: "Put a whole config in force on this node: a YAML file, an env file or one of each.\n" +
			"Only what it changes is restarted. It stays until the boot partition's files change.",
		Example: "  ctl --node 192.0.2.10 config apply monok8s.yaml --try 60s\n  ctl --node 192.0.2.10 config confirm",
	})
}

func newConfigPatch() *cobra.Command {
	return newConfigChange(local.This().PatchConfig, &cobra.Command{
		Use:   "patch FILE...",
		Short: "Change only the fields in a file, in this node's config",
		Long: "Change only the fields in a YAML file, an env file or one of each. A list replaces the\n" +
			"node's list, and a map adds to the node's map. null removes a key, or restores a default.",
		Example: "  ctl --node 192.0.2.11,192.0.2.12 config patch ntp.yaml",
	})
}

type configChanger func(context.Context, []config.File, time.Duration) (config.Change, error)

func newConfigChange(makeChange configChanger, cmd *cobra.Command) *cobra.Command {
	cmd.Args = cobra.RangeArgs(1, 2)
	out, try := addOutputFlag(cmd), cmd.Flags().Duration("try", 0,
		"undo it after this long, or at a reboot, unless it is confirmed")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if cmd.Flags().Changed("try") && *try < minTry {
			return usagef("--try must be at least %s", minTry)
		}
		files, err := config.ReadFiles(names...)
		if err != nil {
			return err
		}
		change, err := makeChange(cmd.Context(), files, *try)
		if err != nil {
			return err
		}
		warn(cmd, change.Warnings)
		result := struct {
			Changed    []string `json:"changed"`
			TrySeconds float64  `json:"trySeconds,omitempty"`
		}{append([]string{}, change.Fields...), try.Seconds()}
		return out.print(cmd, result, func(w io.Writer) {
			fmt.Fprintln(w, "Changed:", cmp.Or(strings.Join(change.Fields, ", "), "nothing"))
			if *try > 0 {
				fmt.Fprintf(w, "It is undone in %s, unless you run: ctl config confirm\n", *try)
			}
		})
	}
	return cmd
}

func newConfigConfirm() *cobra.Command {
	return &cobra.Command{
		Use:   "confirm",
		Short: "Keep the config that this node is trying",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := local.This().ConfirmConfig(cmd.Context())
			if err == nil {
				fmt.Fprintln(cmd.ErrOrStderr(), "The config stays")
			}
			return err
		},
	}
}

func newConfigRemoveKeys() *cobra.Command {
	return &cobra.Command{
		Use:   "remove-keys",
		Short: "Erase the keys of the cluster's CAs from this node's boot partition",
		Long: "Erase spec.clusterKeys from the boot partition, which any computer can read. The node keeps\n" +
			"them on its data partition. After ctl reset, it needs a new config to rejoin its cluster.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := local.This().RemoveKeys(cmd.Context())
			if err == nil {
				fmt.Fprintln(cmd.ErrOrStderr(), "The boot partition has no keys of the CAs")
			}
			return err
		},
	}
}
