//go:build linux

package network

import (
	"fmt"
	"net/netip"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/status"
)

// Overlap returns a status.Fault if the link's subnet overlaps that of the pods or the Services. The config's own check
// finds that for a static address, but not for a lease.
func Overlap(spec v1alpha1.MonoKSConfigSpec, own netip.Prefix, formed bool) error {
	for _, subnet := range []struct{ field, text string }{
		{"spec.serviceSubnet", spec.ServiceSubnet}, {"spec.podSubnet", spec.PodSubnet},
	} {
		if prefix, err := netip.ParsePrefix(subnet.text); err != nil || !prefix.Overlaps(own) {
			continue
		}
		fault := status.Fault{
			Area: status.AreaAddress, Warning: formed,
			Detail: fmt.Sprintf("the node's address %s is in a subnet that overlaps %s, %s", own, subnet.field, subnet.text),
			Advice: fmt.Sprintf("give %s a range that the site doesn't use; it is fixed once the cluster has formed",
				subnet.field),
		}
		if formed {
			fault.Advice = "hosts whose address the cluster also uses can't be reached; move the site to another subnet"
		}
		return fault
	}
	return nil
}
