package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/buildinfo"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/internal/workload"
)

func init() { register("manifests", newManifestsCheck) }

func newManifestsCheck() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check DIR",
		Short: "Ask a cluster whether it would accept a folder of manifests",
		Long: "Read a folder, a kustomization or a Helm chart as `ctl image build --manifests` does, and\n" +
			"ask a cluster whether it would accept each object. Nothing is changed. The exit status is 1\n" +
			"if it would refuse any. A chart is rendered for the Kubernetes that `ctl version` prints.",
		Args: cobra.ExactArgs(1),
	}
	out, kubeconfig := addOutputFlag(cmd), addKubeconfigFlag(cmd)
	source := workload.Source{Kubernetes: buildinfo.Get().Kubernetes}
	addHelmFlags(cmd, &source.Helm)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		source.Path, source.Log = args[0], cmd.ErrOrStderr()
		set, err := source.Load(cmd.Context())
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
