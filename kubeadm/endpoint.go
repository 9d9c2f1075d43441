package kubeadm

import (
	"context"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
)

// endpointChange carries out a change of spec.apiServerEndpoint that state.Identity.Admit has allowed.
type endpointChange struct{ cluster Cluster }

// pending reports whether the config has another endpoint than the node was set up for.
func (e endpointChange) pending() (bool, error) {
	id, err := e.cluster.journal().Identity()
	return id != nil && id.Endpoint != e.cluster.Spec.APIServerEndpoint, err
}

func (e endpointChange) setServer(kubeconfig *clientcmdapi.Config) {
	for _, cluster := range kubeconfig.Clusters {
		cluster.Server = "https://" + state.WithPort(e.cluster.Spec.APIServerEndpoint)
	}
}

// updateFiles is the first part, before the kubelet starts.
func (e endpointChange) updateFiles(ctx context.Context) error {
	c := e.cluster
	// A worker doesn't ask the journal: a config that was tried and undone may have changed only the file.
	if c.IsWorker() {
		if !c.Root.Exists(state.KubeletKubeconfig) {
			return nil
		}
		return pki.EditKubeconfig(c.Root, state.KubeletKubeconfig, e.setServer)
	}
	if pending, err := e.pending(); !pending {
		return err
	}
	if err := (phaseLists{c}).serverCertificate().run(ctx, c.Root); err != nil {
		return fmt.Errorf("adding the virtual IP to the API server's certificate: %w", err)
	}
	return errors.Join(c.Root.Sync(), pki.EditKubeconfig(c.Root, state.AdminKubeconfig, e.setServer))
}

// updateCluster ends the change, once the API server is ready.
func (e endpointChange) updateCluster(ctx context.Context) error {
	c, endpoint := e.cluster, e.cluster.Spec.APIServerEndpoint
	if pending, err := e.pending(); !pending {
		return err
	}
	if !c.IsWorker() {
		if err := e.publish(ctx); err != nil {
			return fmt.Errorf("moving the cluster to %s: %w", endpoint, err)
		}
	}
	c.Say("The cluster is now reached at %s", endpoint)
	return c.journal().Update(func(r *state.Record) {
		r.Identity.Endpoint = endpoint
		if r.Identity.Joined != nil {
			r.Identity.Joined.ControlPlaneEndpoint = endpoint
		}
	})
}

// publish gives the new endpoint to kubeadm, kube-proxy and the nodes that will join.
func (e endpointChange) publish(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, phaseTimeout)
	defer cancel()
	admin, err := e.cluster.API().Admin()
	if err != nil {
		return err
	}
	err = editStoredConfig(ctx, admin, func(root *yaml.Node) {
		setValue(root, state.WithPort(e.cluster.Spec.APIServerEndpoint), "controlPlaneEndpoint")
	})
	if err != nil {
		return err
	}
	return editClusterKubeconfigs(ctx, admin, func(text []byte) ([]byte, error) {
		kubeconfig, err := clientcmd.Load(text)
		if err != nil {
			return nil, err
		}
		e.setServer(kubeconfig)
		return clientcmd.Write(*kubeconfig)
	})
}
