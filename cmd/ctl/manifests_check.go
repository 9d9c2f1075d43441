package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/internal/workload"
)

func init() { register("manifests", newManifestsCheck) }

func newManifestsCheck() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check DIR",
		Short: "Ask a cluster whether it would accept a folder of manifests",
		Long: "Read a folder as `ctl image build --manifests` does, and ask a cluster whether it would\n" +
			"accept each object. Nothing is changed. The exit status is 1 if it would refuse any.",
		Args: cobra.ExactArgs(1),
	}
	out, kubeconfig := addOutputFlag(cmd), addKubeconfigFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		set, err := workload.Read(args[0])
		if err != nil {
			return err
		} else if set.Len() == 0 {
			return fmt.Errorf("%s has no objects", args[0])
		}
		client, err := kubeconfig.client()
		if err != nil {
			return err
		}
		verdicts, err := set.Check(cmd.Context(), client)
		if err != nil {
			return err
		}
		refused := 0
		for _, v := range verdicts {
			if v.Error != "" {
				refused++
			}
		}
		if err := out.print(cmd, verdicts, func(w io.Writer) { writeVerdicts(w, verdicts) }); err != nil || refused == 0 {
			return err
		}
		return fmt.Errorf("the cluster would refuse %d of %d objects", refused, len(verdicts))
	}
	return cmd
}

func writeVerdicts(w io.Writer, verdicts []workload.Verdict) {
	for _, v := range verdicts {
		line := "ok    " + v.Object
		if v.Error != "" {
			line = fmt.Sprintf("FAIL  %s (%s): %s", v.Object, v.Place, v.Error)
		} else if v.Needs != "" {
			line = fmt.Sprintf("skip  %s: it can't be checked until %s exists", v.Object, v.Needs)
		}
		fmt.Fprintln(w, text.Printable(line))
	}
}
