//go:build linux

package network

import (
	"fmt"
	"net/netip"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/status"
)

// overlap describes how a subnet overlaps that of the pods or the Services, and names that field. Both are empty if it
// doesn't. The config's own check finds this for a static address, but not for a lease.
func overlap(spec v1alpha1.MonoKSConfigSpec, own netip.Prefix) (how, field string) {
	for _, subnet := range []struct{ field, text string }{
		{"spec.serviceSubnet", spec.ServiceSubnet}, {"spec.podSubnet", spec.PodSubnet},
	} {
		if prefix, err := netip.ParsePrefix(subnet.text); err == nil && prefix.Overlaps(own) {
			return fmt.Sprintf("the node's own %s overlaps %s, %s", own, subnet.field, subnet.text), subnet.field
		}
	}
	return "", ""
}

// CheckSubnets fails if a cluster that formed now would use addresses of the site.
func (m *Management) CheckSubnets() error {
	how, field := overlap(m.Cluster.Spec(), m.State().Address)
	if how == "" {
		return nil
	}
	return status.Fault{
		Area: status.AreaAddress, Detail: how,
		Advice: fmt.Sprintf("give %s a range that the site doesn't use; it is fixed once the cluster has formed", field),
	}
}

// overlapWarning is for a cluster that exists. A site's subnet that is only wide, such as 10.0.0.0/8, rarely does harm,
// and nothing could end that warning. So only the node's own address counts.
func (m *Management) overlapWarning(spec v1alpha1.MonoKSConfigSpec, own netip.Addr) error {
	how, _ := overlap(spec, netip.PrefixFrom(own, own.BitLen()))
	if how == "" {
		return nil
	}
	if formed, _ := m.Host.State().Journal().Identity(); formed == nil { // Another step reports an error.
		return nil
	}
	return status.Fault{
		Area: status.AreaAddress, Warning: true, Detail: how,
		Advice: "hosts whose address the cluster also uses can't be reached; move the site to another subnet",
	}
}
