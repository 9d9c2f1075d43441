package kubeadm

import (
	"context"
	"crypto/tls"
	"errors"
	"os"
	"path/filepath"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
)

// useRotatingCertificate replaces kubeadm's kubelet-finalize phase. That phase rewrites the kubelet's only credential
// in place, and silently does nothing if the certificate isn't there yet. The running kubelet needs no restart,
// because it already reads its certificate from that file.
func (k Kubelet) useRotatingCertificate(ctx context.Context) error {
	root := k.cluster.Root
	ctx, cancel := context.WithTimeout(ctx, k.cluster.Timeout(time.Minute))
	defer cancel()
	stored := func() error {
		if _, err := pki.KubeletCredential(root); err != nil {
			return errors.New("the kubelet has not stored its certificate; see `ctl logs kubelet`")
		}
		return nil
	}
	useStored := func(kubeconfig *clientcmdapi.Config) {
		file := root.Path(state.KubeletCert)
		for name := range kubeconfig.AuthInfos {
			kubeconfig.AuthInfos[name] = &clientcmdapi.AuthInfo{ClientCertificate: file, ClientKey: file}
		}
	}
	return inOrder(
		func() error { return retry.Every(250*time.Millisecond).Do(ctx, stored) },
		root.Sync,
		func() error { return pki.EditKubeconfig(root, state.KubeletKubeconfig, useStored) },
		func() error { return root.Remove(state.BootstrapKubeconfig) },
	)
}

// repairServingCertificate removes a damaged pair. The kubelet then signs a new one for itself.
func (k Kubelet) repairServingCertificate() error {
	const crt, key = state.KubeletDir + "/pki/kubelet.crt", state.KubeletDir + "/pki/kubelet.key"
	root := k.cluster.Root
	_, err := tls.LoadX509KeyPair(root.Path(crt), root.Path(key))
	if err == nil || !root.Exists(crt) && !root.Exists(key) {
		return nil
	}
	k.cluster.Say("Discarded %s, which was half written", crt)
	return errors.Join(os.RemoveAll(root.Path(crt)), os.RemoveAll(root.Path(key)))
}

// RepairClientCertificate replaces a client certificate that is missing, damaged or expired. A control plane signs a
// new one, and a worker joins its cluster again. The kubelet must not be running.
func (k Kubelet) RepairClientCertificate() error {
	c := k.cluster
	record, err := c.journal().Load()
	if err != nil {
		return err
	}
	pair, err := pki.KubeletCredential(c.Root)
	valid := err == nil && time.Now().Before(pair.Leaf.NotAfter)
	notIssuedYet := !c.Root.Exists(state.KubeletCert) && !record.IsDone(state.PhaseKubeletFinalize)
	switch {
	case valid, notIssuedYet:
		return nil
	case c.IsWorker():
		c.Say("%s is damaged or has expired, so the node joins its cluster again", state.KubeletCert)
		err := c.journal().Forget(state.PhaseKubeletStart, state.PhaseKubeletFinalize)
		return errors.Join(err, c.Root.Remove(state.KubeletCert))
	}
	return k.signClientCertificate()
}

// signClientCertificate leaves the certificate behind a link, which the kubelet needs in order to renew it.
func (k Kubelet) signClientCertificate() error {
	c := k.cluster
	cert, key, err := pki.Sign(c.Root, keys.Node(c.Spec.NodeName), keys.Year)
	if err != nil {
		return err
	}
	c.Say("Repaired %s, which was missing, half written or expired", state.KubeletCert)
	const name = "kubelet-client-repaired.pem"
	link := c.Root.Path(state.KubeletCert)
	dir := filepath.Dir(link)
	if err := durable.WriteFile(filepath.Join(dir, name), append(cert, key...), 0o600); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(link), os.Symlink(name, link), durable.Sync(dir))
}
