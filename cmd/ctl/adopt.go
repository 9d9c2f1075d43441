package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/adoption"
	"monok8s.io/monok8s/internal/adoption/discovery"
)

func init() { register("", newAdopt) }

func newAdopt() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "adopt NAME_OR_ADDRESS",
		Short: "Give a waiting node its config, and print its kubeconfig",
		Long: "Give a waiting node its config, wait until it has formed or joined its cluster, and\n" +
			"print its kubeconfig; a worker has none. If this is interrupted, run it again.",
		Example: "  ctl adopt node-3f9a2c71 --key owner.key > kubeconfig\n" +
			"  ctl adopt 192.0.2.10 --code 7Q2MX-K4D9T-0BHRW-5EVZ3 --config monok8s.yaml > kubeconfig",
		Args: cobra.ExactArgs(1),
	}
	client := adoption.Client{Dial: new(net.Dialer).DialContext, Lookup: discovery.Lookup}
	out, flags := addOutputFlag(cmd), cmd.Flags()
	code := flags.String("code", "", "the `code` on the node's console; it also proves the node to you")
	key := flags.String("key", "", "the `file` with the private key of one of the node's spec.ownerKeys")
	configPath := flags.String("config", "",
		"YAML or env file, or a folder with monok8s.yaml or cluster.env; it adds to the config in the image")
	flags.BoolVar(&client.TrustNetwork, "trust-network", false,
		"send secrets with --key alone, though another machine on the network could pose as the node")
	timeout := flags.Duration("timeout", 20*time.Minute, "how long to wait for the node's cluster")
	cmd.MarkFlagsOneRequired("code", "key")
	cmd.MarkFlagsMutuallyExclusive("code", "key")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		client.Target, client.Say = args[0], func(message string) { cmd.PrintErrln(message) }
		if *timeout <= 0 {
			return usagef("--timeout: use a duration such as 10m")
		}
		if flags.Changed("code") {
			if client.Code, err = adoption.ParseCode(*code); err != nil {
				return usagef("--code: %w", err)
			}
		} else if client.Key, err = image.ReadPrivateKey(*key); err != nil {
			return err
		}
		var files []config.File
		if flags.Changed("config") {
			if files, err = readConfig(*configPath); err != nil {
				return err
			}
		}
		return adopt(cmd, &client, files, *timeout, out)
	}
	return cmd
}

func adopt(cmd *cobra.Command, client *adoption.Client, files []config.File, timeout time.Duration, out *output) error {
	ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
	defer cancel()
	progress, err := client.Adopt(ctx, files)
	if errors.Is(err, adoption.ErrUnprovenNode) {
		return usagef("%w; use --code instead, or add --trust-network", err)
	} else if err != nil {
		return err
	}
	// The node hands out its kubeconfig until it is told to stop, so that must wait until the file is safe.
	if err := writeAdopted(cmd.OutOrStdout(), progress, out); err != nil {
		return fmt.Errorf("the kubeconfig was not written: %w; run this again", err)
	}
	if err := client.Finish(cmd.Context()); err != nil {
		cmd.PrintErrf("warning: the node may still accept its code or key; run this again to end that: %s\n", err)
	}
	if progress.Admin == nil {
		cmd.PrintErrf("%s is adopted. It runs no control plane, so it has no kubeconfig.\n", progress.Node)
	} else {
		cmd.PrintErrf("%s is adopted.\n", progress.Node)
	}
	return nil
}

func writeAdopted(w io.Writer, progress adoption.Progress, out *output) (err error) {
	var kubeconfig []byte
	if progress.Admin != nil {
		if kubeconfig, err = progress.Admin.Kubeconfig(); err != nil {
			return err
		}
	}
	if out.json {
		err = writeJSON(w, struct {
			Node       string `json:"node"`
			Kubeconfig string `json:"kubeconfig,omitempty"`
		}{progress.Node, string(kubeconfig)})
	} else {
		_, err = w.Write(kubeconfig)
	}
	if file, isFile := w.(*os.File); isFile && err == nil {
		if info, statErr := file.Stat(); statErr == nil && info.Mode().IsRegular() {
			return file.Sync()
		}
	}
	return err
}
