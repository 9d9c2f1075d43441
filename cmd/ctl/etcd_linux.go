package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/backup"
	"monok8s.io/monok8s/node/local"
)

func init() { register("etcd", newEtcdSnapshot, newEtcdRestore) }

func newEtcdSnapshot() *cobra.Command {
	return newBackupCommand(&cobra.Command{
		Use:   "snapshot FILE",
		Short: "Write a backup of this node's cluster",
		Long: "Write a backup of this node's cluster: etcd, the certificates and the config.\n" +
			"It holds every key and secret, and none of the pods' volumes.",
	}, local.This().Snapshot, "Wrote %s, a backup of Kubernetes %s as of %s\n")
}

func newEtcdRestore() *cobra.Command {
	return newBackupCommand(&cobra.Command{
		Use:   "restore FILE",
		Short: "Reboot this node, and take its cluster back to a backup",
		Long: "Reboot this node, and take its cluster back to a backup. Every OSUpgrade is then\n" +
			"paused. The data that it replaces stays in /var/lib/etcd/replaced until the next\n" +
			"restore. For a blank disk there is ctl install --restore.",
	}, local.This().Restore, "Rebooting to restore %s, a backup of Kubernetes %s as of %s\n")
}

func newBackupCommand(cmd *cobra.Command, run func(context.Context, string) (backup.Backup, error),
	format string) *cobra.Command {
	out := addOutputFlag(cmd)
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		b, err := run(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		// The rest of a backup is secret.
		summary := struct {
			File       string          `json:"file"`
			Created    time.Time       `json:"created"`
			Kubernetes version.Version `json:"kubernetes"`
			Etcd       version.Version `json:"etcd"`
		}{args[0], b.Created, b.Kubernetes, b.Etcd}
		return out.print(cmd, summary, func(w io.Writer) {
			fmt.Fprintf(w, format, args[0], b.Kubernetes, b.Created.Format(time.RFC3339))
		})
	}
	return cmd
}
