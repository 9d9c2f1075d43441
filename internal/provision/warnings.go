package provision

import (
	"fmt"
	"net/netip"
	"slices"

	"monok8s.io/monok8s/api/v1alpha1"
)

// Warnings names what is allowed in a plan, but probably won't work as the user expects. An invalid plan has none.
func (p Plan) Warnings() (warnings []string) {
	shared, err := p.shared()
	if err != nil {
		return nil
	}
	if count := len(p.ControlPlanes); count%2 == 0 {
		warnings = append(warnings,
			fmt.Sprintf("%d control planes tolerate no more failures than %d do; an odd number is best", count, count-1))
	}
	if first := p.ControlPlanes[0]; shared.Spec.APIServerEndpoint == "" && !first.Address.IsValid() {
		warnings = append(warnings, fmt.Sprintf("the kubeconfig reaches %s by its name; if your DNS doesn't know that, "+
			"make another with `ctl create kubeconfig --endpoint ADDRESS` once the node has its address", first.Name))
	}
	if shared.Spec.CNIPlugin == v1alpha1.CNINone {
		return warnings
	}
	subnet := p.subnet()
	for _, node := range slices.Concat(p.ControlPlanes, p.Workers) {
		if node.Address.IsValid() && node.Address.Masked() != subnet {
			warnings = append(warnings, fmt.Sprintf("%s is in %s, and the cluster is in %s; if that is meant, the routers "+
				"between them must pass UDP port 4789 without NAT, for the pods' tunnel",
				node.Name, node.Address.Masked(), subnet))
		}
	}
	return warnings
}

// subnet returns that of the first node that has a static address.
func (p Plan) subnet() netip.Prefix {
	for _, node := range slices.Concat(p.ControlPlanes, p.Workers) {
		if node.Address.IsValid() {
			return node.Address.Masked()
		}
	}
	return netip.Prefix{}
}
