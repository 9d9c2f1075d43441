package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/provision"
)

func init() { register("create", newCreateCluster, newCreateKubeconfig) }

func newCreateCluster() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cluster DIR",
		Short: "Write a new cluster's secrets, its nodes' boot files and an admin kubeconfig",
		Long: `Write a new cluster's secrets, its nodes' boot files and an admin kubeconfig to DIR.

A node is NAME=ADDRESS/PREFIX, or NAME alone for DHCP with a reservation. The first
control plane forms the cluster. The nodes may be switched on in any order.`,
		Example: `  ctl create cluster site --virtual-ip 192.0.2.5 --gateway 192.0.2.1 \
    --control-plane cp-1=192.0.2.11/24,cp-2=192.0.2.12/24,cp-3=192.0.2.13/24 --worker edge-1`,
		Args: cobra.ExactArgs(1),
	}
	out, flags := addOutputFlag(cmd), cmd.Flags()
	var plan provision.Plan
	controlPlanes := flags.StringSlice("control-plane", nil,
		"a control plane `node`; repeat it, or put commas between several")
	workers := flags.StringSlice("worker", nil, "a worker `node`, likewise")
	shared := flags.StringArray("config", nil, "a YAML or env `file` with settings for every node")
	flags.StringVar(&plan.VirtualIP, "virtual-ip", "", "a free `address` in the control planes' subnet, for the API")
	flags.StringVar(&plan.Endpoint, "endpoint", "", "the API's `host[:port]`, if that is not the virtual IP")
	flags.StringVar(&plan.Gateway, "gateway", "", "the gateway's `address`, for nodes that have a static one")
	_ = cmd.MarkFlagRequired("control-plane") // The flag exists.
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if plan.ControlPlanes, err = parseNodes("--control-plane", *controlPlanes); err != nil {
			return err
		}
		if plan.Workers, err = parseNodes("--worker", *workers); err != nil {
			return err
		}
		if len(*shared) > 0 {
			if plan.Shared, err = config.ReadFiles(*shared...); err != nil {
				return err
			}
		}
		files, err := provision.Create(args[0], plan)
		if err != nil {
			return err
		}
		warn(cmd, plan.Warnings())
		result := struct {
			Files []string `json:"files"`
		}{files}
		return out.print(cmd, result, func(w io.Writer) { fmt.Fprintln(w, strings.Join(files, "\n")) })
	}
	return cmd
}

func parseNodes(flag string, texts []string) (nodes []provision.Node, err error) {
	for _, text := range texts {
		node, err := provision.ParseNode(text)
		if err != nil {
			return nil, usagef("%s: %w", flag, err)
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

func newCreateKubeconfig() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "kubeconfig",
		Short:   "Print a new admin kubeconfig, valid for a year",
		Example: "  ctl create kubeconfig --secrets site/secrets.yaml > kubeconfig",
		Args:    cobra.NoArgs,
	}
	path := cmd.Flags().String("secrets", "", "the `file` that ctl create cluster wrote")
	endpoint := cmd.Flags().String("endpoint", "", "the `host[:port]` of one control plane, in place of the cluster's")
	recovery := cmd.Flags().Bool("recovery", false, "one for an hour, which works after the shared credentials are retired")
	_ = cmd.MarkFlagRequired("secrets") // The flag exists.
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		secrets, err := provision.ReadSecrets(*path)
		if err != nil {
			return err
		}
		sign := secrets.Kubeconfig
		if *recovery {
			sign = secrets.RecoveryKubeconfig
		}
		text, err := sign(*endpoint)
		if err == nil {
			_, err = cmd.OutOrStdout().Write(text)
		}
		return err
	}
	return cmd
}
