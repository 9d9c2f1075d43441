package main

import (
	"github.com/spf13/cobra"

	"monok8s.io/monok8s/status/alerts"
)

func init() { register("create", newCreateAlerts) }

func newCreateAlerts() *cobra.Command {
	return &cobra.Command{
		Use:     "alerts",
		Short:   "Print Prometheus alert rules for the nodes' metrics",
		Long:    "Print Prometheus alert rules for the nodes' metrics. The output is also the spec of a PrometheusRule.",
		Example: "  ctl create alerts >monok8s.rules.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := cmd.OutOrStdout().Write(alerts.Rules)
			return err
		},
	}
}
