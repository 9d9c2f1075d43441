package kubeadm

import (
	"context"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"monok8s.io/monok8s/internal/kube"
)

// endpointMoved reports whether the config has another endpoint than the node was set up for.
func (c Cluster) endpointMoved() (bool, error) {
	id, err := ReadIdentity(c.Root)
	return id != nil && id.Endpoint != c.Spec.APIServerEndpoint, err
}

func (c Cluster) pointAtEndpoint(kubeconfig *clientcmdapi.Config) {
	for _, cluster := range kubeconfig.Clusters {
		cluster.Server = "https://" + WithPort(c.Spec.APIServerEndpoint)
	}
}

// takeEndpoint is the node's own part of a move, before its kubelet starts.
func (c Cluster) takeEndpoint(ctx context.Context) error {
	// A worker goes by the file: a try that was undone may have changed that, and not the journal.
	if c.IsWorker() {
		if !c.exists(KubeletKubeconfig) {
			return nil
		}
		return c.editKubeconfig(KubeletKubeconfig, c.pointAtEndpoint)
	}
	if moved, err := c.endpointMoved(); !moved {
		return err
	}
	if err := c.run(ctx, phase{name: "certs", args: "apiserver", leftovers: []string{pkiDir + "/apiserver.*"}}); err != nil {
		return fmt.Errorf("adding the virtual IP to the API server's certificate: %w", err)
	}
	return errors.Join(c.sync(), c.editKubeconfig(AdminKubeconfig, c.pointAtEndpoint))
}

// announceEndpoint ends a move. A control plane tells kubeadm, kube-proxy and the nodes that will join.
func (c Cluster) announceEndpoint(ctx context.Context) error {
	if moved, err := c.endpointMoved(); !moved {
		return err
	}
	if !c.IsWorker() {
		if err := c.publishEndpoint(ctx); err != nil {
			return fmt.Errorf("moving the cluster to %s: %w", c.Spec.APIServerEndpoint, err)
		}
	}
	c.Say("The cluster is now reached at %s", c.Spec.APIServerEndpoint)
	return c.updateJournal(func(r *record) {
		if r.Identity.Endpoint = c.Spec.APIServerEndpoint; r.Identity.Joined != nil {
			r.Identity.Joined.ControlPlaneEndpoint = c.Spec.APIServerEndpoint
		}
	})
}

func (c Cluster) publishEndpoint(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, phaseTimeout)
	defer cancel()
	admin, err := c.Admin()
	if err != nil {
		return err
	}
	point := func(text []byte) ([]byte, error) {
		kubeconfig, err := clientcmd.Load(text)
		if err != nil {
			return nil, err
		}
		c.pointAtEndpoint(kubeconfig)
		return clientcmd.Write(*kubeconfig)
	}
	if err := editStored(ctx, admin, func(root *yaml.Node) { setValue(root, WithPort(c.Spec.APIServerEndpoint), "controlPlaneEndpoint") }); err != nil {
		return err
	}
	return editKubeconfigs(ctx, admin, point)
}

// editKubeconfigs changes those that the cluster holds: for nodes that join, and for kube-proxy.
func editKubeconfigs(ctx context.Context, admin *kube.Client, point func([]byte) ([]byte, error)) error {
	if err := editConfigMap(ctx, admin, metav1.NamespacePublic, clusterInfo, "kubeconfig", point); err != nil {
		return err
	}
	if err := editConfigMap(ctx, admin, metav1.NamespaceSystem, "kube-proxy", "kubeconfig.conf", point); apierrors.IsNotFound(err) {
		return nil // The user has replaced kube-proxy.
	} else if err != nil {
		return err
	}
	// Its rules stay in place while it starts again.
	return admin.Pods(metav1.NamespaceSystem).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "k8s-app=kube-proxy"})
}
