package serving

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm/keys"
)

// Cluster is what a request is checked against.
type Cluster struct {
	Nodes []*corev1.Node
	// APIServer is the certificate of this control plane's API server.
	APIServer *x509.Certificate
	// Subnets are those of the Services.
	Subnets []netip.Prefix
}

// ErrNotYet means that the Node doesn't show what the request asks for. It may do so in a moment.
var ErrNotYet = errors.New("the Node doesn't have it")

// Check returns nil if the node that made a request owns each name and address in it.
//
// A node writes its own Node's addresses, so those alone prove little. It must also not ask for what another Node or
// the API server has, because clients of the API server trust the same CA.
func (c Cluster) Check(csr *kube.CSR) error {
	name, isNode := strings.CutPrefix(csr.Spec.Username, "system:node:")
	subject := keys.Node(name)
	if !isNode || !slices.Contains(csr.Spec.Groups, subject.Organization[0]) {
		return fmt.Errorf("%q is not a node", csr.Spec.Username)
	}
	block, _ := pem.Decode(csr.Spec.Request)
	if block == nil {
		return errors.New("the request is not PEM")
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return err
	}
	if request.Subject.String() != subject.String() || !slices.Equal(request.DNSNames, []string{name}) ||
		len(request.EmailAddresses)+len(request.URIs) > 0 || !slices.Equal(csr.Spec.Usages, usages) {
		return fmt.Errorf("it asks for more than a server's certificate in the name %s", name)
	}
	i := slices.IndexFunc(c.Nodes, func(node *corev1.Node) bool { return node.Name == name })
	if i < 0 {
		return fmt.Errorf("the name %s: %w", name, ErrNotYet)
	}
	hosts := []string{name}
	for _, ip := range request.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	for _, host := range hosts {
		if err := c.checkHost(c.Nodes[i], host); err != nil {
			return fmt.Errorf("%s: %w", host, err)
		}
	}
	return nil
}

func (c Cluster) checkHost(node *corev1.Node, host string) error {
	if host != node.Name && !lists(node, host) {
		return ErrNotYet
	}
	if kube.IsControlPlane(node) {
		return nil // It has the CA's key anyway, and no node can give itself that label.
	}
	address, _ := netip.ParseAddr(host) // No subnet contains a name.
	switch {
	case c.APIServer.VerifyHostname(host) == nil:
		return errors.New("that is the API server's")
	case address.IsLoopback() || host == "localhost":
		return errors.New("that is every machine's")
	case slices.ContainsFunc(c.Subnets, func(subnet netip.Prefix) bool { return subnet.Contains(address) }):
		return errors.New("that is a Service's")
	}
	for _, other := range c.Nodes {
		if other != node && address.IsValid() && lists(other, host) {
			return fmt.Errorf("the Node %s has that too", other.Name)
		}
	}
	return nil
}

func lists(node *corev1.Node, address string) bool {
	return slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Address == address })
}
