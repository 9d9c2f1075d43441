package main

import (
	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/node/local"
)

func init() { register("", newReboot, newPoweroff, newReset) }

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

func newReset() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset",
		Short: "Erase this node's data partition, and boot as if just installed",
		Long: "Erase this node's data partition, and boot as if just installed: etcd, keys, backups,\n" +
			"pods' volumes, logs and any applied config go. The releases, the boot partition's\n" +
			"files and extra disks stay.",
		Args: cobra.NoArgs,
	}
	yes := cmd.Flags().Bool("yes", false, "confirm that the data is to be erased")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*yes {
			return usagef("this erases the node's etcd, keys, backups and volumes, for good; add --yes if you mean that")
		}
		return local.This().Reset(cmd.Context())
	}
	return cmd
}
