//go:build linux

package local

import (
	"cmp"
	"errors"
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/users"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
)

// Kubeconfig returns the cluster's shared admin credential.
func (n Node) Kubeconfig() ([]byte, error) {
	root, err := n.controlPlaneFiles()
	if err != nil {
		return nil, err
	}
	if list, damage := users.Read(root.Path(paths.Users)); list.Retired {
		return nil, cmp.Or(damage, errors.New("the shared credential is retired; `ctl user add` prints a named one"))
	}
	return os.ReadFile(root.Path(state.AdminKubeconfig))
}

// AgentCredential returns a control plane's own way into its cluster, or nil if this machine is no node.
func (n Node) AgentCredential() (*rest.Config, error) {
	root, err := n.controlPlaneFiles()
	if errors.Is(err, errNotANode) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	kubeconfig, err := pki.AgentKubeconfig(root)
	if err != nil {
		return nil, err
	}
	return clientcmd.RESTConfigFromKubeConfig(kubeconfig)
}

func (n Node) controlPlaneFiles() (state.Root, error) {
	info, err := n.running()
	if errors.Is(err, errNotANode) { // The boot record isn't needed, so its errors don't matter.
		return "", err
	}
	// Without a journal that can be read, the file decides.
	if formed, _ := info.State().Journal().Identity(); formed != nil && formed.Role == v1alpha1.RoleWorker {
		return "", errWorker
	} else if !info.Exists(state.AdminKubeconfig) {
		return "", errNotFormed
	}
	return info.State(), nil
}
