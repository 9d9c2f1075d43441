package rollout

import (
	"slices"

	"monok8s.io/monok8s/upgrade/turn"
)

// orderAddons has one control plane upgrade kube-proxy and CoreDNS, once every
// monok8s node has their images. That follows an upgrade by hand as well.
func (c *cluster) orderAddons() {
	to := c.addonsDue()
	able := func(n *node) bool { return to != "" && !n.down() && !n.hasTurn() }
	// One that has the order keeps it.
	chosen := slices.IndexFunc(c.controlPlanes, func(n *node) bool { return able(n) && n.Annotations[turn.AddonsOrdered] == to })
	if chosen < 0 {
		chosen = slices.IndexFunc(c.controlPlanes, able)
	}
	if to != "" {
		c.addons = hinder(reasonWaitingForAddons, "kube-proxy and CoreDNS wait for a control plane that is Ready and out of its turn")
	}
	for i, n := range c.controlPlanes {
		if i != chosen {
			n.annotate(turn.AddonsOrdered, "")
			continue
		}
		n.annotate(turn.AddonsOrdered, to)
		c.addons = hinder(reasonWaitingForAddons, "%s is taking kube-proxy and CoreDNS to %s", n.Name, to)
	}
}

// addonsDue returns the Kubernetes that they should go to now, or "".
func (c *cluster) addonsDue() string {
	i := slices.IndexFunc(c.controlPlanes, func(n *node) bool { return n.reported().UpgradedTo == n.kubelet().String() })
	if i < 0 {
		return ""
	}
	to := c.controlPlanes[i].kubelet()
	for _, n := range c.nodes {
		if n.mirror != nil && n.kubelet() != to || n.controlPlane() && (n.apiServer() != to || n.Annotations[turn.AddonsDone] == to.String()) {
			return ""
		}
	}
	return to.String()
}
