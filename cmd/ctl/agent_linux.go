package main

import (
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/node"
)

func init() { register("", newAgentCommand) }

func newAgentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Bring the node up and keep it running (init starts this)",
		Long: "Bring the node up and keep it running. The node's init starts this, and so can\n" +
			"another, such as OpenRC. Without flags it reads monok8s.yaml and cluster.env from\n" +
			"the boot partition, or under another init from /etc/monok8s.",
		Args: cobra.NoArgs,
	}
	yamlFile := cmd.Flags().String("config", "", "a MonoKSConfig `file`")
	envFile := cmd.Flags().String("env-file", "", "a `file` of MKS_ settings, which override the other's")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options := node.Options{Console: cmd.OutOrStdout(), Plan: planRemote}
		for _, path := range slices.DeleteFunc([]string{*yamlFile, *envFile}, func(path string) bool { return path == "" }) {
			path, err := filepath.Abs(path)
			if err != nil {
				return err
			}
			options.ConfigPaths = append(options.ConfigPaths, path)
		}
		keepHeapSmall()
		return node.Run(cmd.Context(), options)
	}
	return cmd
}
