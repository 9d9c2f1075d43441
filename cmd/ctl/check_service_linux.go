package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/netcfg"
)

func init() { register("", newCheckService) }

// newCheckService is what the pod of containers.PodCheck runs.
func newCheckService() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check-service NAME:PORT", Short: "Resolve a name and connect to it", Args: cobra.ExactArgs(1), Hidden: true,
	}
	timeout := cmd.Flags().Duration("timeout", 30*time.Second, "how long to keep trying")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		return netcfg.CheckService(ctx, args[0])
	}
	return cmd
}
