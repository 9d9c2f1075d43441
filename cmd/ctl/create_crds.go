package main

import (
	"github.com/spf13/cobra"

	"monok8s.io/monok8s/api/v1alpha1"
)

func init() { register("create", newCreateCRDs) }

func newCreateCRDs() *cobra.Command {
	return &cobra.Command{
		Use:     "crds",
		Short:   "Print the CRDs, with their admission policies and RBAC",
		Long:    "Print the CRDs, with their admission policies and RBAC. A control plane applies the same at boot.",
		Example: "  ctl create crds | kubectl apply --server-side -f -",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := cmd.OutOrStdout().Write(v1alpha1.Manifests())
			return err
		},
	}
}
