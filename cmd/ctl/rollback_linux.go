package main

import (
	"github.com/spf13/cobra"

	"monok8s.io/monok8s/node/local"
	"monok8s.io/monok8s/upgrade"
)

func init() { register("", newRollback) }

func newRollback() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback",
		Short: "Reboot this node into the release that it ran before",
		Long: `Reboot this node into the release that it ran before.

That release gets a trial like any other, so the node comes back to this one if
it fails. During a trial, this ends the trial.`,
		Args: cobra.NoArgs,
	}
	out := addOutputFlag(cmd)
	var order upgrade.Order
	options := addTrialFlags(cmd, &order)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		attempt, err := local.This().Rollback(cmd.Context(), order, *options)
		if err != nil {
			return usageOfOrder(err)
		}
		return printAttempt(cmd, out, attempt)
	}
	return cmd
}
