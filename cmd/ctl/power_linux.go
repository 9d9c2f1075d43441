package main

import (
	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/boot"
)

func init() { register("", newReboot, newPoweroff) }

func newReboot() *cobra.Command {
	return &cobra.Command{
		Use:   "reboot",
		Short: "Stop this node's pods and services, and reboot it",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return boot.Reboot() },
	}
}

func newPoweroff() *cobra.Command {
	return &cobra.Command{
		Use:   "poweroff",
		Short: "Stop this node's pods and services, and switch it off",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return boot.Poweroff() },
	}
}
