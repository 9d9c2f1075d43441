package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/node/local"
)

func init() { register("", newKubeconfigCommand) }

func newKubeconfigCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "kubeconfig", Short: "Print the cluster admin's credentials", Args: cobra.NoArgs}
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		kubeconfig, err := local.This().Kubeconfig()
		if err == nil && out.json {
			kubeconfig, err = yaml.YAMLToJSON(kubeconfig)
			kubeconfig = append(kubeconfig, '\n')
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s", kubeconfig)
		return nil
	}
	return cmd
}
