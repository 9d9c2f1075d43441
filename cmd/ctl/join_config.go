package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/provision"
)

func init() { register("", newJoinConfig) }

func newJoinConfig() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "join-config",
		Short:   "Print the monok8s.yaml with which one more node joins a cluster",
		Example: "  ctl join-config --role worker --for edge-2=192.0.2.22/24 --gateway 192.0.2.1 > monok8s.yaml",
		Args:    cobra.NoArgs,
	}
	kubeconfig, flags := addKubeconfigFlag(cmd), cmd.Flags()
	var invitation provision.Invitation
	flags.StringVar((*string)(&invitation.Role), "role", "", "worker or control-plane")
	flags.DurationVar(&invitation.TTL, "ttl", 24*time.Hour, "how long the node has to join; 0 means no limit")
	node := flags.String("for", "", "the `node`, as NAME or NAME=ADDRESS/PREFIX; by default both come from DHCP")
	flags.StringVar(&invitation.Gateway, "gateway", "", "the gateway's `address`, for a node that has a static one")
	_ = cmd.MarkFlagRequired("role") // The flag exists.
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *node != "" {
			if invitation.Node, err = provision.ParseNode(*node); err != nil {
				return usagef("--for: %w", err)
			}
		}
		switch {
		case invitation.Role != v1alpha1.RoleWorker && invitation.Role != v1alpha1.RoleControlPlane:
			return usagef("--role: use worker or control-plane")
		case invitation.TTL < 0:
			return usagef("--ttl: use a duration such as 48h, or 0 for no limit")
		case invitation.Gateway != "" && !invitation.Node.Address.IsValid():
			return usagef("--gateway needs a static address; give --for NAME=ADDRESS/PREFIX")
		}
		return kubeconfig.call(cmd, func(ctx context.Context, admin *kube.Client) error {
			text, err := provision.Invite(ctx, admin, invitation)
			if err == nil {
				_, err = cmd.OutOrStdout().Write(text)
			}
			return err
		})
	}
	return cmd
}
