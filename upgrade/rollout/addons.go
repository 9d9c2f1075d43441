package rollout

import (
	"slices"

	"monok8s.io/monok8s/upgrade/turn"
)

// orderAddons tells one control plane to upgrade kube-proxy and CoreDNS, once every monok8s node has their images.
// This also happens after manual upgrades.
func (c *cluster) orderAddons() {
	to := c.addonsDue()
	able := func(n *node) bool { return to != "" && !n.down() && !n.hasTurn() }
	// Prefer the control plane that was chosen before.
	chosen := slices.IndexFunc(c.controlPlanes, func(n *node) bool {
		return able(n) && n.Annotations[turn.AddonsOrdered] == to
	})
	if chosen < 0 {
		chosen = slices.IndexFunc(c.controlPlanes, able)
	}
	if to != "" {
		c.addons = newBlocker(reasonWaitingForAddons,
			"kube-proxy and CoreDNS wait for a control plane that is Ready and out of its turn")
	}
	for i, n := range c.controlPlanes {
		if i != chosen {
			n.annotate(turn.AddonsOrdered, "")
			continue
		}
		n.annotate(turn.AddonsOrdered, to)
		c.addons = newBlocker(reasonWaitingForAddons, "%s is upgrading kube-proxy and CoreDNS to %s", n.Name, to)
	}
}

// addonsDue returns the Kubernetes version to which the add-ons must be upgraded now, or "".
func (c *cluster) addonsDue() string {
	i := slices.IndexFunc(c.controlPlanes, func(n *node) bool { return n.reported().UpgradedTo == n.kubelet().String() })
	if i < 0 {
		return ""
	}
	to := c.controlPlanes[i].kubelet()
	for _, n := range c.nodes {
		if n.mirror != nil && n.kubelet() != to ||
			n.controlPlane() && (n.apiServer() != to || n.Annotations[turn.AddonsDone] == to.String()) {
			return ""
		}
	}
	return to.String()
}
