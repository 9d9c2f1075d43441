package main

import (
	"io"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/config"
)

func init() { register("create", newCreateConfig) }

func newCreateConfig() *cobra.Command {
	return &cobra.Command{
		Use:     "config",
		Short:   "Print a commented monok8s.yaml to start from",
		Example: "  ctl create config > monok8s.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), config.Starter)
			return err
		},
	}
}
