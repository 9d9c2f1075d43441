package rollout

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade/turn"
)

const (
	defaultMaxDownloads = 5
	// Kubernetes' skew policy, in minors below the newest API server.
	kubeletSkew, apiServerSkew = 3, 1
	// restartTime is the longest that turns wait for a control plane that restarts. One that stays broken may need the release.
	restartTime = 3 * time.Minute
)

// blocker is what something waits for: a status.reason and a message.
type blocker struct{ reason, message string }

func newBlocker(reason, format string, args ...any) *blocker {
	return &blocker{reason, fmt.Sprintf(format, args...)}
}

func (c *cluster) reserveDownload(reserve bool) {
	if reserve {
		c.downloads++
	}
}

func (c *cluster) downloadBlocker(n *node, limit int) *blocker {
	switch {
	case n.ordered:
		return newBlocker(reasonWaitingForUpgrade, "%s is still working on another release", n.Name)
	case n.down() && len(c.nodes) > 1:
		return newBlocker(reasonWaitingForNode, "%s is not Ready", n.Name)
	case c.downloads >= limit:
		return newBlocker(reasonRollingOut, "%s waits because spec.maxDownloads nodes are downloading", n.Name)
	}
	return nil
}

// turnBlocker returns why a node may not get a turn now, or nil.
func (c *cluster) turnBlocker(n *node, wanted claim) *blocker {
	if n.down() && len(c.nodes) > 1 {
		return newBlocker(reasonWaitingForNode, "%s is staged, and is not Ready", n.Name)
	}
	// While a control plane has a turn, no other node has one.
	if i := slices.IndexFunc(c.inTurn, func(other *node) bool {
		return other == n || n.controlPlane() || other.controlPlane()
	}); i >= 0 {
		return newBlocker(reasonWaitingForTurn, "%s waits for the turn of %s to end", n.Name, c.inTurn[i].Name)
	}
	// Without a controller manager, Services would still lead to the pods that a drain stops.
	for _, other := range c.controlPlanes {
		if restart, ok := turn.Rebooting.Get(other.Node); ok && c.now.Sub(restart.Since.Time).Abs() < restartTime {
			return newBlocker(reasonWaitingForTurn, "%s waits because the control plane of %s is restarting", n.Name, other.Name)
		}
	}
	if n.controlPlane() && c.addons != nil && wanted.to.Minor > n.version.Minor {
		return c.addons
	}
	return c.downtimeBlocker(n, wanted)
}

// downtimeBlocker returns why a node may not go down, or nil. It is checked before a turn, and again after the drain.
func (c *cluster) downtimeBlocker(n *node, wanted claim) *blocker {
	if n.controlPlane() {
		if b := c.skewBlocker(n, wanted.to); b != nil {
			return b
		}
		return c.quorumBlocker(n)
	}
	if b := c.ceilingIf((*node).apiServer).workerBlocker(n, wanted.to, wanted.last); b != nil {
		return b
	}
	// Collect no more names than maxUnavailable.
	var others []string
	for _, other := range c.unavailable {
		if other != n && len(others) < wanted.maxUnavailable {
			others = append(others, other.Name)
		}
	}
	if len(others) >= wanted.maxUnavailable {
		return newBlocker(reasonMaxUnavailable,
			"%s waits because maxUnavailable is %d and these workers are down or in a turn: %s",
			n.Name, wanted.maxUnavailable, strings.Join(others[:min(len(others), 5)], ", "))
	}
	return nil
}

// ceiling is the control plane with the oldest API server, if there is any.
type ceiling struct {
	name string
	at   version.Version
}

func (c *cluster) ceilingIf(apiServer func(*node) version.Version) (lowest ceiling) {
	for _, n := range c.controlPlanes {
		if at := apiServer(n); lowest.name == "" || at.Compare(lowest.at) < 0 {
			lowest = ceiling{n.Name, at}
		}
	}
	return lowest
}

// workerBlocker prevents a worker from getting ahead of the API server. An intermediate hop is always the highest
// release of its minor, so only its minor version is compared.
func (c ceiling) workerBlocker(n *node, to version.Version, last bool) *blocker {
	switch {
	case c.name == "" || to.Kubernetes().Compare(c.at) <= 0 || to.Kubernetes().Compare(n.kubelet()) <= 0 ||
		!last && to.SameMinor(c.at):
		return nil
	case c.at.IsZero():
		return newBlocker(reasonWaitingForNode, "%s waits for the control plane %s to report its version", n.Name, c.name)
	}
	return newBlocker(reasonVersionSkew, "%s can't go to %s, which is past the API server's %s on %s; "+
		"upgrade the control planes first", n.Name, to, c.at, c.name)
}

// skewBlocker prevents a control plane from getting further ahead of any node than the skew policy allows.
func (c *cluster) skewBlocker(n *node, to version.Version) *blocker {
	if to.Minor <= n.apiServer().Minor {
		return nil
	}
	for _, other := range c.nodes {
		if at := other.kubelet(); !at.IsZero() && to.Minor-at.Minor > kubeletSkew {
			return newBlocker(reasonVersionSkew, "%s can't go to %s, which is more than %d minors past the kubelet's %s "+
				"on %s; upgrade or remove that node first", n.Name, to, kubeletSkew, at, other.Name)
		}
		if !other.controlPlane() || other == n {
			continue
		}
		if at := other.apiServer(); !at.IsZero() && to.Minor-at.Minor > apiServerSkew {
			return newBlocker(reasonVersionSkew, "%s can't go to %s, which is more than a minor past the API server's %s "+
				"on %s; upgrade or remove that node first", n.Name, to, at, other.Name)
		}
	}
	return nil
}

// quorumBlocker combines the node's own view of etcd, which is seconds old, with the Nodes. A member without a Node
// counts as down, because it may be upgrading unseen. So does a control plane that is missing from the view.
func (c *cluster) quorumBlocker(n *node) *blocker {
	view := n.reported().EtcdMembers
	members := slices.Clone(view)
	for i := range members {
		members[i].Healthy = false
	}
	for _, other := range c.controlPlanes {
		if i := slices.IndexFunc(view, func(m v1alpha1.EtcdMember) bool { return m.Name == other.Name }); i >= 0 {
			members[i].Healthy = view[i].Healthy && !other.down()
		} else {
			members = append(members, v1alpha1.EtcdMember{Name: other.Name, Healthy: view == nil && !other.down()})
		}
	}
	if err := turn.KeepsQuorum(members, n.Name); err != nil {
		return newBlocker(reasonWaitingForQuorum, "%s waits because %s", n.Name, err)
	}
	return nil
}
