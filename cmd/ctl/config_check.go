package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/config"
)

func init() { register("config", newConfigCheck) }

func newConfigCheck() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check FILE...",
		Short: "Check a node's config files, and print the result without its secrets",
		Long: "Check reads a YAML file, an env file or one of each, as a node would. It lists every\n" +
			"error, or else prints the effective MonoKSConfig without its secrets.",
		Example: "  ctl config check monok8s.yaml cluster.env",
		Args:    cobra.MinimumNArgs(1),
	}
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		files, err := config.ReadFiles(names...)
		if err != nil {
			return err
		}
		effective, warnings, err := config.Check(files...)
		if err != nil {
			// Each error starts a line, where editors look for file:line.
			return fmt.Errorf("the config is not valid:\n%w", err)
		}
		warn(cmd, warnings)
		effective = config.Redacted(effective)
		text, err := yaml.Marshal(effective)
		if err != nil {
			return err
		}
		return out.print(cmd, effective, func(w io.Writer) { fmt.Fprintf(w, "%s", text) })
	}
	return cmd
}
