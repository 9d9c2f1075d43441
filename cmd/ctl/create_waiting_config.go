package main

import (
	"github.com/spf13/cobra"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/image"
)

func init() { register("create", newCreateWaitingConfig) }

func newCreateWaitingConfig() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "waiting-config",
		Short:   "Print a monok8s.yaml with which any number of nodes wait for `ctl adopt`",
		Example: "  ctl create waiting-config --owner-key owner.pub > monok8s.yaml",
		Args:    cobra.NoArgs,
	}
	paths := cmd.Flags().StringArray("owner-key", nil,
		"a .pub `file` from 'ctl image keygen'; without one, only the code on a node's console adopts it")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var keys []string
		for _, path := range *paths {
			key, err := image.ReadPublicKey(path)
			if err != nil {
				return err
			}
			keys = append(keys, key.String())
		}
		_, err := cmd.OutOrStdout().Write(config.Waiting(keys...))
		return err
	}
	return cmd
}
