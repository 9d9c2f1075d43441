package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/status"
)

func init() { register("", newStatus) }

func newStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show this node's release, network, boot steps and services",
		Args:  cobra.NoArgs,
	}
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report, err := status.Fetch(cmd.Context(), paths.StatusSocket)
		if err != nil {
			record, recordErr := boot.Read()
			if record == nil {
				return errors.Join(fmt.Errorf("%w; is this a monok8s node?", err), recordErr)
			}
			report = record.Report(err)
		}
		return out.print(cmd, report, report.WriteText)
	}
	return cmd
}
