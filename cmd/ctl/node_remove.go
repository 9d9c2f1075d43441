package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/provision"
)

func init() { register("node", newNodeRemove) }

func newNodeRemove() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Take a dead node out of its cluster, and out of etcd",
		Long: `Take a dead node out of its cluster, and out of etcd.

A control plane can't come back after this without being installed again. Name a member
of etcd that never started by its address.`,
		Args: cobra.ExactArgs(1),
	}
	out, kubeconfig := addOutputFlag(cmd), addKubeconfigFlag(cmd)
	force := cmd.Flags().Bool("force", false, "remove a node that is still Ready")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return kubeconfig.call(cmd, func(ctx context.Context, admin *kube.Client) error {
			removed, err := provision.Remove(ctx, admin, args[0], *force)
			if err != nil {
				return err
			}
			return out.print(cmd, removed, func(w io.Writer) {
				if removed.EtcdMember {
					fmt.Fprintf(w, "%s is out of etcd and of the cluster\n", args[0])
				} else {
					fmt.Fprintf(w, "%s is out of the cluster\n", args[0])
				}
			})
		})
	}
	return cmd
}
