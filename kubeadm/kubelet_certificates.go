package kubeadm

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/serving"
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

// ServingCertificate returns the certificate that the kubelet shows to its clients.
func (k Kubelet) ServingCertificate() serving.Certificate {
	certificate := serving.Certificate{Root: k.cluster.Root, Node: k.cluster.Spec.NodeName}
	for address := range strings.SplitSeq(k.nodeIP(), ",") {
		certificate.Addresses = append(certificate.Addresses, net.ParseIP(address))
	}
	return certificate
}

// repairServingCertificate removes a damaged pair. The kubelet then signs a new one for itself.
func (k Kubelet) repairServingCertificate() error {
	const crt, key = state.ServingCert, state.ServingKey
	root := k.cluster.Root
	_, err := tls.LoadX509KeyPair(root.Path(crt), root.Path(key))
	if err == nil || !root.Exists(crt) && !root.Exists(key) {
		return nil
	}
	k.cluster.Say("Discarded %s, which was half written", crt)
	return errors.Join(os.RemoveAll(root.Path(crt)), os.RemoveAll(root.Path(key)))
}

// RepairClientCertificate replaces a client certificate that is missing, damaged or out of date. A control plane signs
// a new one, and a worker joins its cluster again. The kubelet must not be running.
func (k Kubelet) RepairClientCertificate() error {
	c := k.cluster
	record, err := c.journal().Load()
	if err != nil {
		return err
	}
	pair, err := pki.KubeletCredential(c.Root)
	valid := err == nil && k.isInDate(pair.Leaf)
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

// isInDate takes a worker's certificate that is not valid yet for good, because the worker's own clock may be behind,
// and it can get another only while its token lasts. So it does on a control plane whose CA is not valid yet either.
func (k Kubelet) isInDate(cert *x509.Certificate) bool {
	now := time.Now()
	if now.Before(cert.NotBefore) && !k.cluster.IsWorker() {
		text, _ := os.ReadFile(k.cluster.Root.Path(state.CACert)) // Certificate refuses empty text.
		ca, err := keys.Certificate(text)
		return err != nil || now.Before(ca.NotBefore)
	}
	return now.Before(cert.NotAfter)
}

// ClientCertificateIsOutOfDate reports whether RepairClientCertificate would replace a whole certificate.
func (k Kubelet) ClientCertificateIsOutOfDate() bool {
	pair, err := pki.KubeletCredential(k.cluster.Root)
	return err == nil && !k.isInDate(pair.Leaf)
}

// DiscardEarlyCertificate makes a worker join again, if a fast clock has signed its certificate and the API server now
// refuses that. It does so only with the certificate of its join, and only while the cluster still takes the token.
func (k Kubelet) DiscardEarlyCertificate(ctx context.Context) (discarded bool, err error) {
	c := k.cluster
	pair, readErr := pki.KubeletCredential(c.Root)
	if readErr != nil || !c.IsWorker() || c.Spec.BootstrapToken == "" || !time.Now().Before(pair.Leaf.NotBefore) ||
		len(c.Root.Glob(state.KubeletDir+"/pki/kubelet-client-2*.pem")) > 1 {
		return false, nil
	}
	client, err := c.API().Kubelet()
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout(10*time.Second))
	defer cancel()
	if _, err := client.Nodes().Get(ctx, c.Spec.NodeName, metav1.GetOptions{}); !apierrors.IsUnauthorized(err) {
		return false, nil // It may be this node's clock that is wrong.
	}
	credential, err := c.Join().credential(ctx)
	if err == nil {
		_, err = c.Join().checkCluster(ctx, credential, state.Record{})
	}
	if err != nil {
		return false, fmt.Errorf("it is not valid before %s, and the node can't join again: %w",
			pair.Leaf.NotBefore.Format(time.RFC3339), err)
	}
	return true, c.Root.Remove(state.KubeletCert)
}

// signClientCertificate leaves the certificate behind a link, which the kubelet needs in order to renew it.
func (k Kubelet) signClientCertificate() error {
	c := k.cluster
	cert, key, err := pki.Sign(c.Root, keys.Node(c.Spec.NodeName), keys.Year)
	if err != nil {
		return err
	}
	c.Say("Repaired %s, which was missing, half written or out of date", state.KubeletCert)
	const name = "kubelet-client-repaired.pem"
	link := c.Root.Path(state.KubeletCert)
	dir := filepath.Dir(link)
	if err := durable.WriteFile(filepath.Join(dir, name), append(cert, key...), 0o600); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(link), os.Symlink(name, link), durable.Sync(dir))
}
