package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/buildinfo"
)

func init() { register("", newVersion) }

func newVersion() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print this program's version", Args: cobra.NoArgs}
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		info := buildinfo.Get()
		return out.print(cmd, info, func(w io.Writer) {
			fmt.Fprintf(w, "Version:     %s\nKubernetes:  %s\nRevision:    %s\nBuilt:       %s\n",
				info.Version, info.Kubernetes, info.Revision, info.BuildTime)
		})
	}
	return cmd
}
