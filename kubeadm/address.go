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
	"time"

	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
)

// addressChange carries out what state.Journal.ChangeAddress has recorded.
type addressChange struct{ cluster Cluster }

// updateFiles is a control plane's first part, before its kubelet starts. It edits the files rather than have kubeadm
// write them again, because they may be those of a later release.
func (a addressChange) updateFiles(ctx context.Context) error {
	c := a.cluster
	record, err := c.journal().Load()
	if err != nil || len(record.MovedFrom) == 0 || c.IsWorker() {
		return err
	}
	err = a.reissueCertificates(record.MovedFrom)
	for _, pod := range state.StaticPods {
		err = errors.Join(err, c.stopPod(ctx, pod))
	}
	live, readErr := c.Root.ReadFiles(
		state.Manifest(state.EtcdPod), state.Manifest(state.APIServerPod), state.Kubeconfigs)
	if err := errors.Join(err, readErr, c.Root.WriteFiles(a.changedFiles(live, record.MovedFrom))); err != nil {
		return err
	}
	// An undo of an upgrade must not bring the old address back.
	for _, name := range []string{state.BeforeUpgradeSet, state.EtcdMemberSet} {
		if saved, _ := c.Root.LoadSet(name); saved != nil { // Upgrade.Undo reports a damaged set.
			maps.Copy(saved, a.changedFiles(saved, record.MovedFrom))
			err = errors.Join(err, c.Root.SaveSet(name, saved))
		}
	}
	return errors.Join(err, c.Repair().SaveGoodFiles())
}

// reissueCertificates puts the new address in each certificate that has an old one. An old address stays only if it
// is in spec.subjectAltNames.
func (a addressChange) reissueCertificates(old []string) (err error) {
	spec := a.cluster.Spec
	address := net.ParseIP(spec.APIServerAdvertiseAddress)
	isOld := func(ip net.IP) bool { return slices.Contains(old, ip.String()) }
	unwanted := func(ip net.IP) bool { return isOld(ip) && !slices.Contains(spec.SubjectAltNames, ip.String()) }
	edit := func(next *x509.Certificate) {
		next.IPAddresses = append(slices.DeleteFunc(next.IPAddresses, unwanted), address)
	}
	for _, cert := range pki.Certificates(a.cluster.Root) {
		if slices.ContainsFunc(cert.IPAddresses, isOld) && !slices.ContainsFunc(cert.IPAddresses, address.Equal) {
			err = errors.Join(err, pki.Renew(a.cluster.Root, cert, time.Now(), edit))
		}
	}
	return err
}

var ipv4 = regexp.MustCompile(`\d+\.\d+\.\d+\.\d+`)

// replaceIn returns text with the node's address in place of its old ones.
func (a addressChange) replaceIn(text []byte, old []string) []byte {
	return ipv4.ReplaceAllFunc(text, func(address []byte) []byte {
		if slices.Contains(old, string(address)) {
			return []byte(a.cluster.Spec.APIServerAdvertiseAddress)
		}
		return address
	})
}

// changedFiles returns the new content of those files that name an old address.
func (a addressChange) changedFiles(files state.FileSet, old []string) state.FileSet {
	changed := state.FileSet{}
	for name, text := range files {
		if next := a.replaceIn(text, old); !bytes.Equal(next, text) {
			changed[name] = next
		}
	}
	return changed
}

// updateCluster ends the change, once the API server is ready.
func (a addressChange) updateCluster(ctx context.Context) error {
	c, address := a.cluster, a.cluster.Spec.APIServerAdvertiseAddress
	record, err := c.journal().Load()
	if err != nil || len(record.MovedFrom) == 0 {
		return err
	}
	if !c.IsWorker() {
		if err := a.publish(ctx, record.MovedFrom); err != nil {
			return fmt.Errorf("moving the cluster to %s: %w", address, err)
		}
	}
	c.Say("The cluster now knows this node by %s", address)
	return c.journal().Update(func(r *state.Record) { r.MovedFrom = nil })
}

// publish gives the new address to etcd, kube-proxy and the nodes that will join.
func (a addressChange) publish(ctx context.Context, old []string) error {
	ctx, cancel := context.WithTimeout(ctx, phaseTimeout)
	defer cancel()
	admin, err := a.cluster.API().Admin()
	if err != nil {
		return err
	}
	edit := func(text []byte) ([]byte, error) { return a.replaceIn(text, old), nil }
	return errors.Join(a.cluster.Etcd().UpdateAddress(ctx), editClusterKubeconfigs(ctx, admin, edit))
}
