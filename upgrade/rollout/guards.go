package rollout

import (
	"fmt"
	"slices"
	"strings"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade/turn"
)

const (
	defaultMaxDownloads = 5
	// Kubernetes' skew policy, in minors below the newest API server.
	kubeletSkew, apiServerSkew = 3, 1
)

// hindrance is what something waits for: a status.reason, and a sentence.
type hindrance struct{ reason, message string }

func hinder(reason, format string, args ...any) *hindrance {
	return &hindrance{reason, fmt.Sprintf(format, args...)}
}

func (c *cluster) reserveDownload(reserve bool) {
	if reserve {
		c.downloads++
	}
}

func (c *cluster) barsDownload(n *node, limit int) *hindrance {
	switch {
	case n.ordered:
		return hinder(reasonWaitingForUpgrade, "%s has yet to give up another release", n.Name)
	case n.down() && len(c.nodes) > 1:
		return hinder(reasonWaitingForNode, "%s is not Ready", n.Name)
	case c.downloads >= limit:
		return hinder(reasonRollingOut, "%s waits for a download place", n.Name)
	}
	return nil
}

// barsTurn returns why a node may not get a turn now.
func (c *cluster) barsTurn(n *node, bid claim) *hindrance {
	if n.down() && len(c.nodes) > 1 {
		return hinder(reasonWaitingForNode, "%s is staged, and is not Ready", n.Name)
	}
	// A control plane's turn is the only one in the cluster.
	if i := slices.IndexFunc(c.inTurn, func(other *node) bool { return other == n || n.controlPlane() || other.controlPlane() }); i >= 0 {
		return hinder(reasonWaitingForTurn, "%s waits for the turn of %s to end", n.Name, c.inTurn[i].Name)
	}
	if n.controlPlane() && c.addons != nil && bid.to.Minor > n.version.Minor {
		return c.addons
	}
	return c.barsGoingDown(n, bid)
}

// barsGoingDown is asked before a turn, and again after its drain.
func (c *cluster) barsGoingDown(n *node, bid claim) *hindrance {
	if n.controlPlane() {
		if h := c.barsAPIServer(n, bid.to); h != nil {
			return h
		}
		return c.barsEtcd(n)
	}
	if h := c.ceilingIf((*node).apiServer).bars(n, bid.to, bid.last); h != nil {
		return h
	}
	// Only as many are looked at as it takes.
	var others []string
	for _, other := range c.unavailable {
		if other != n && len(others) < bid.maxUnavailable {
			others = append(others, other.Name)
		}
	}
	if len(others) >= bid.maxUnavailable {
		return hinder(reasonMaxUnavailable, "%s waits, as maxUnavailable is %d and these workers are down or in a turn: %s",
			n.Name, bid.maxUnavailable, strings.Join(others[:min(len(others), 5)], ", "))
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

// bars keeps a worker from passing the API server. A stepping stone is its
// minor's highest release, so for one that is not the last only the minor counts.
func (c ceiling) bars(n *node, to version.Version, last bool) *hindrance {
	switch {
	case c.name == "" || to.Kubernetes().Compare(c.at) <= 0 || to.Kubernetes().Compare(n.kubelet()) <= 0 || !last && to.SameMinor(c.at):
		return nil
	case c.at.IsZero():
		return hinder(reasonWaitingForNode, "%s waits for the control plane %s to report its version", n.Name, c.name)
	}
	return hinder(reasonVersionSkew, "%s can't go to %s, which is past the API server's %s on %s; upgrade the control planes first", n.Name, to, c.at, c.name)
}

// barsAPIServer keeps a control plane from leaving any node behind.
func (c *cluster) barsAPIServer(n *node, to version.Version) *hindrance {
	if to.Minor <= n.apiServer().Minor {
		return nil
	}
	for _, other := range c.nodes {
		if at := other.kubelet(); !at.IsZero() && to.Minor-at.Minor > kubeletSkew {
			return hinder(reasonVersionSkew, "%s can't go to %s, which is more than %d minors past the kubelet's %s on %s; upgrade or remove that node first", n.Name, to, kubeletSkew, at, other.Name)
		}
		if !other.controlPlane() || other == n {
			continue
		}
		if at := other.apiServer(); !at.IsZero() && to.Minor-at.Minor > apiServerSkew {
			return hinder(reasonVersionSkew, "%s can't go to %s, which is more than a minor past the API server's %s on %s; upgrade or remove that node first", n.Name, to, at, other.Name)
		}
	}
	return nil
}

// barsEtcd goes by the node's own view of etcd, which is seconds old, and by the
// Nodes. A member without a Node counts as down, since it may be in a turn that nothing
// shows. So does a control plane that the view lacks.
func (c *cluster) barsEtcd(n *node) *hindrance {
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
		return hinder(reasonWaitingForQuorum, "%s waits, as %s", n.Name, err)
	}
	return nil
}
