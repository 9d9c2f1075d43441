package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/provision"
	"monok8s.io/monok8s/internal/users"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/status"
)

func init() { register("user", newUserAdd, newUserList, newUserRevoke) }

func newUserAdd() *cobra.Command {
	cmd := &cobra.Command{
		Use: "add NAME --role admin|view", Short: "Print a kubeconfig with a new credential for a person",
		Args: cobra.ExactArgs(1),
		Long: "Print a kubeconfig with a new credential, for kubectl and for ctl --node. A viewer reads\n" +
			"objects and runs the diagnostics, and gets no secret. Add a name again to renew it.",
		Example: "  ctl user add till-support --role view --ttl 720h > till-support.kubeconfig",
	}
	kubeconfig := addKubeconfigFlag(cmd).orOwn()
	var request users.Request
	cmd.Flags().StringVar((*string)(&request.Role), "role", "", "admin or view")
	cmd.Flags().DurationVar(&request.TTL, "ttl", users.MaxTTL, "how long it lasts, from 10m to a year")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request.Name = args[0]
		if err := request.Check(); err != nil {
			return usagef("%w", err)
		}
		config, err := kubeconfig.config()
		if err == nil {
			err = rest.LoadTLSFiles(config)
		}
		if err != nil {
			return err
		}
		return kubeconfig.call(cmd, func(ctx context.Context, admin *kube.Client) error {
			credential, cert, key, err := users.Add(ctx, admin, request)
			if err != nil {
				return err
			}
			config.BearerToken, config.CertData, config.KeyData = "", cert, key
			cluster, _, _ := strings.Cut(strings.TrimPrefix(config.Host, "https://"), "/")
			text, err := clientcmd.Write(pki.KubeconfigOf(request.Name+"@"+cluster, cluster, config))
			if err == nil {
				cmd.PrintErrf("%s has the role %s until %s\n", request.Name, request.Role,
					credential.Expires.Format(time.RFC3339))
				_, err = cmd.OutOrStdout().Write(text)
			}
			return err
		})
	}
	return cmd
}

func newUserList() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the credentials that a cluster has given out", Args: cobra.NoArgs}
	out, kubeconfig := addOutputFlag(cmd), addKubeconfigFlag(cmd).orOwn()
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return kubeconfig.call(cmd, func(ctx context.Context, client *kube.Client) error {
			list, err := users.InCluster.Get(ctx, client)
			if err != nil {
				return err
			}
			list.Format, list.Credentials = users.Format, append([]users.Credential{}, list.Credentials...)
			rows := [][]string{{"NAME", "ROLE", "EXPIRES", "STATE"}, {users.Shared, string(users.Admin), "", "shared"}}
			if list.Retired {
				rows[1][3] = "revoked"
			}
			for _, c := range list.Credentials {
				state := "valid"
				if c.Revoked {
					state = "revoked"
				} else if time.Now().After(c.Expires) {
					state = "expired"
				}
				rows = append(rows, []string{c.Name, string(c.Role), c.Expires.Format(time.RFC3339), state})
			}
			return out.print(cmd, list, func(w io.Writer) { status.WriteTable(w, rows) })
		})
	}
	return cmd
}

func newUserRevoke() *cobra.Command {
	cmd := &cobra.Command{
		Use: "revoke NAME", Short: "End all of a person's credentials", Args: cobra.ExactArgs(1),
		Long: "End all of a person's credentials, for kubectl and for ctl --node. The name " + users.Shared + "\n" +
			"retires the shared credentials for good.",
	}
	kubeconfig := addKubeconfigFlag(cmd).orOwn()
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return kubeconfig.call(cmd, func(ctx context.Context, admin *kube.Client) error {
			unaware, err := provision.NodesWithoutStep(ctx, admin, "", users.Step)
			if err != nil {
				return err
			}
			if args[0] == users.Shared && unaware != nil {
				return fmt.Errorf("%s would go on admitting them, and no named user; first upgrade, "+
					"start or remove those nodes",
					strings.Join(unaware, ", "))
			}
			if err := users.Revoke(ctx, admin, args[0]); err != nil {
				return err
			}
			cmd.PrintErrf("%s is revoked\n", args[0])
			if unaware != nil {
				cmd.PrintErrf("warning: %s may not hear of it before reaching the cluster again\n", strings.Join(unaware, ", "))
			}
			return nil
		})
	}
	return cmd
}
