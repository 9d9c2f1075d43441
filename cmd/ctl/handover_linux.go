package main

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"monok8s.io/monok8s/internal/formats"
	"monok8s.io/monok8s/node/local"
)

func init() { register("upgrade", newHandOver) }

func newHandOver() *cobra.Command {
	return &cobra.Command{
		Use:    "hand-over FORMAT SLOT_FOLDER",
		Short:  "Move the control plane to this ctl's release (the running release's agent starts this)",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] != fmt.Sprint(formats.HandOver) {
				return usagef("the hand-over has format %q, and this ctl knows %d", args[0], formats.HandOver)
			}
			slog.SetDefault(slog.New(slog.NewTextHandler(cmd.OutOrStdout(), nil)))
			klog.SetSlogLogger(slog.Default())
			return local.This().TakeOver(cmd.Context(), args[1], cmd.OutOrStdout())
		},
	}
}
