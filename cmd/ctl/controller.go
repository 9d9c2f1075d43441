package main

import (
	"crypto/tls"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"

	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/upgrade/standalone"
)

func init() {
	register("", newController)
	register("create", newCreateController)
}

func addNamespaceFlag(cmd *cobra.Command) (get func() (string, error)) {
	namespace := cmd.Flags().String("namespace", "kube-system", "the system `namespace`, as in the nodes' configs")
	return func() (string, error) {
		if len(validation.IsDNS1123Label(*namespace)) > 0 {
			return "", usagef("--namespace: %q is not a namespace's name", *namespace)
		}
		return *namespace, nil
	}
}

func newController() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Run the upgrade controller alone",
		Long: `Run the upgrade controller alone, until interrupted. It shares a Lease with the one
on each control plane, and serves /healthz, /readyz, /status and /metrics.`,
		Args: cobra.NoArgs,
	}
	kubeconfig, namespace := addKubeconfigFlag(cmd), addNamespaceFlag(cmd)
	listen := addListenFlag(cmd, ":8443", "the `address` to serve on")
	cert := cmd.Flags().String("tls-cert-file", "", "serve over TLS, with the certificate in this `file`")
	key := cmd.Flags().String("tls-private-key-file", "", "the `file` with that certificate's key")
	cmd.MarkFlagsRequiredTogether("tls-cert-file", "tls-private-key-file")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		options := standalone.Options{NodeName: os.Getenv("NODE_NAME")}
		if options.Namespace, err = namespace(); err != nil {
			return err
		}
		if err := listen.check(); err != nil {
			return err
		}
		var secure *tls.Config
		if *cert+*key != "" {
			if secure, err = standalone.TLS(*cert, *key); err != nil {
				return err
			}
		}
		client, err := kubeconfig.client()
		if err != nil {
			return err
		}
		listener, err := listen.open()
		if err != nil {
			return err
		}
		if secure != nil {
			listener = tls.NewListener(listener, secure)
		}
		slog.SetDefault(slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
		klog.SetSlogLogger(slog.Default())
		return standalone.Run(cmd.Context(), client, listener, options)
	}
	return cmd
}

func newCreateController() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "controller",
		Short:   "Print the upgrade controller as a Deployment, with its RBAC",
		Example: "  ctl create controller | kubectl apply -f -",
		Args:    cobra.NoArgs,
	}
	namespace := addNamespaceFlag(cmd)
	ref := cmd.Flags().String("image", manifest.Controller, "ctl's container `image`; every release carries the default")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		in, err := namespace()
		if err != nil {
			return err
		}
		return standalone.WriteManifests(cmd.OutOrStdout(), in, *ref)
	}
	return cmd
}
