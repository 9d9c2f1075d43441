package kubeadm

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/paths"
)

// MoveTo notes that a node under root has another address, if its cluster can follow.
// WriteFiles and Finish do the rest.
func MoveTo(root, address string) error {
	c := Cluster{Root: root}
	r, err := journalAt(root).Load()
	if err != nil {
		return err
	}
	switch id := r.Identity; {
	case id.Role == v1alpha1.RoleWorker:
	case len(r.Peers) > 0:
		return fmt.Errorf("etcd's other members, at %s, know only the old one", strings.Join(r.Peers, " and "))
	case c.HasOthers():
		return errors.New("the cluster's other nodes know only the old one")
	case strings.HasPrefix(WithPort(id.Endpoint), id.Address+":"):
		return errors.New("the old one is the cluster's apiServerEndpoint")
	}
	return c.updateJournal(func(r *record) {
		r.MovedFrom = slices.DeleteFunc(append(r.MovedFrom, r.Identity.Address), func(old string) bool { return old == address })
		r.Identity.Address = address
	})
}

var ipv4 = regexp.MustCompile(`\d+\.\d+\.\d+\.\d+`)

// readdress returns text with the node's address in place of its earlier ones.
func (c Cluster) readdress(text []byte, from []string) []byte {
	return ipv4.ReplaceAllFunc(text, func(address []byte) []byte {
		if slices.Contains(from, string(address)) {
			return []byte(c.Spec.APIServerAdvertiseAddress)
		}
		return address
	})
}

// takeAddress is a control plane's own part of a move, before its kubelet starts. It edits
// the files, and doesn't have kubeadm make them anew: they may be of a later release.
func (c Cluster) takeAddress(ctx context.Context) error {
	r, err := journalAt(c.Root).Load()
	if err != nil || len(r.MovedFrom) == 0 || c.IsWorker() {
		return err
	}
	address := net.ParseIP(c.Spec.APIServerAdvertiseAddress)
	old := func(ip net.IP) bool { return slices.Contains(r.MovedFrom, ip.String()) }
	for _, cert := range c.Certificates() {
		if slices.ContainsFunc(cert.IPAddresses, old) && !slices.ContainsFunc(cert.IPAddresses, address.Equal) {
			// The old one stays only if the user asked for it.
			err = errors.Join(err, c.Renew(cert, time.Now(), func(next *x509.Certificate) {
				unwanted := func(ip net.IP) bool { return old(ip) && !slices.Contains(c.Spec.SubjectAltNames, ip.String()) }
				next.IPAddresses = append(slices.DeleteFunc(next.IPAddresses, unwanted), address)
			}))
		}
	}
	for _, pod := range StaticPods {
		err = errors.Join(err, c.StopPod(ctx, pod))
	}
	live, readErr := c.collect(manifestOf(etcdPod), manifestOf(apiServerPod), paths.Kubernetes+"/*.conf")
	if err := errors.Join(err, readErr, c.putBack(c.readdressed(live, r.MovedFrom))); err != nil {
		return err
	}
	// An undo must not bring the old one back.
	for _, name := range []string{beforeSet, memberSet} {
		if set, _ := c.loadSet(name); set != nil { // Undo reports a damaged one.
			maps.Copy(set, c.readdressed(set, r.MovedFrom))
			err = errors.Join(err, c.saveSet(name, set))
		}
	}
	return errors.Join(err, c.KeepGood())
}

// readdressed returns those of files that change.
func (c Cluster) readdressed(files fileSet, from []string) fileSet {
	changed := fileSet{}
	for name, text := range files {
		if next := c.readdress(text, from); !bytes.Equal(next, text) {
			changed[name] = next
		}
	}
	return changed
}

// announceAddress ends a move. A control plane tells etcd, kube-proxy and the nodes that will join.
func (c Cluster) announceAddress(ctx context.Context) error {
	r, err := journalAt(c.Root).Load()
	if err != nil || len(r.MovedFrom) == 0 {
		return err
	}
	if !c.IsWorker() {
		ctx, cancel := context.WithTimeout(ctx, phaseTimeout)
		defer cancel()
		admin, err := c.Admin()
		if err != nil {
			return err
		}
		point := func(text []byte) ([]byte, error) { return c.readdress(text, r.MovedFrom), nil }
		if err := errors.Join(c.Etcd().TakeAddress(ctx), editKubeconfigs(ctx, admin, point)); err != nil {
			return fmt.Errorf("moving the cluster to %s: %w", c.Spec.APIServerAdvertiseAddress, err)
		}
	}
	c.Say("The cluster now knows this node by %s", c.Spec.APIServerAdvertiseAddress)
	return c.updateJournal(func(r *record) { r.MovedFrom = nil })
}
