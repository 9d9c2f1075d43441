package main

import (
	"github.com/spf13/cobra"

	"monok8s.io/monok8s/node/local"
)

func init() { register("", newStatus) }

func newStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show this node's release, network, boot steps and services",
		Args:  cobra.NoArgs,
	}
	out, brief := addOutputFlag(cmd), cmd.Flags().Bool("brief", false,
		"one screen, as the console shows for an empty line")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report, err := local.This().Status(cmd.Context())
		if err != nil {
			return err
		} else if *brief {
			return out.print(cmd, report, report.WriteScreen)
		}
		return out.print(cmd, report, report.WriteText)
	}
	return cmd
}
