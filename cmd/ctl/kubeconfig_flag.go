package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"monok8s.io/monok8s/internal/kube"
)

// kubeconfigFlag finds a cluster as kubectl does, and then as a pod does.
type kubeconfigFlag struct {
	path *string
	// own is set for a command that a control plane runs with its own credential, if no file is named.
	own bool
}

// ownCluster returns a control plane's own credential, or nil on a machine that is no node.
var ownCluster = func() (*rest.Config, error) { return nil, nil }

func (k kubeconfigFlag) orOwn() kubeconfigFlag {
	k.own = true
	return k
}

func addKubeconfigFlag(cmd *cobra.Command) kubeconfigFlag {
	return kubeconfigFlag{path: cmd.Flags().String("kubeconfig", "",
		"the `file` with the cluster's address and credentials; by default $KUBECONFIG, or ~/.kube/config")}
}

func (k kubeconfigFlag) config() (*rest.Config, error) {
	if k.own && *k.path == "" {
		if config, err := ownCluster(); config != nil || err != nil {
			return config, err
		}
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = *k.path, nil
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules,
		&clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no kubeconfig names a cluster; give --kubeconfig")
	}
	return config, err
}

func (k kubeconfigFlag) client() (*kube.Client, error) {
	config, err := k.config()
	if err != nil {
		return nil, err
	}
	return kube.New(config)
}

// call runs work with a client of the cluster and a timeout of two minutes.
func (k kubeconfigFlag) call(cmd *cobra.Command, work func(context.Context, *kube.Client) error) error {
	client, err := k.client()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Minute)
	defer cancel()
	return work(ctx, client)
}
