package main

import (
	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/workload"
)

// addHelmFlags adds the flags of a command whose manifests may be a Helm chart.
func addHelmFlags(cmd *cobra.Command, o *workload.HelmOptions) {
	flags := cmd.Flags()
	flags.StringArrayVar(&o.Values, "helm-values", nil, "a `file` of values for the Helm chart (repeatable)")
	flags.StringVar(&o.Name, "helm-name", "", "the Helm release's `name` (default: the chart's)")
	flags.StringVar(&o.Namespace, "helm-namespace", "",
		"the `namespace` to create and install the Helm chart in (default: default)")
}
