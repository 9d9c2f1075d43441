package rollout

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade/turn"
)

const defaultDrainTimeout = 10 * time.Minute

// claim is a bid for a turn: a progress object's, or that of an upgrade by hand.
type claim struct {
	name string
	to   version.Version
	// last is false for a stepping stone.
	last           bool
	maxUnavailable int
	drainTimeout   time.Duration
	// barred is the bidder's own reason to have no turn now.
	barred *hindrance
}

// course is how a claim stands. At most one field is set.
type course struct {
	hindrance *hindrance
	drain     string // what that waits for
	failure   string
	ready     bool
}

// pursue takes a claim one step on: mark and cordon, drain, mark as drained, ready.
// Each step goes by what the API has, so no two writes depend on each other.
func (c *cluster) pursue(n *node, bid claim) course {
	if bid.barred != nil {
		return course{hindrance: bid.barred}
	}
	if n.mark == nil || n.mark.For != bid.name {
		if h := c.barsTurn(n, bid); h != nil {
			return course{hindrance: h}
		}
		c.startTurn(n, bid)
		return course{hindrance: hinder(reasonRollingOut, "the turn of %s is starting", n.Name)}
	}
	if !n.mark.Drained {
		left := n.drain.of(*n.mark)
		if left.waitsFor != "" && c.now.Sub(n.mark.Since.Time) > bid.drainTimeout && left.known {
			return course{failure: fmt.Sprintf("its drain had not finished after %s: %s", bid.drainTimeout, left.cause)}
		}
		if n.keepsTurn = true; left.waitsFor != "" {
			return course{drain: left.waitsFor}
		}
	}
	// It stays cordoned for an etcd member, which may soon be back. Workers that
	// wait for each other must not, so a worker gives up its turn.
	h := c.barsGoingDown(n, bid)
	if n.keepsTurn = h == nil || h.reason == reasonWaitingForQuorum; h != nil {
		return course{hindrance: h}
	}
	if !n.mark.Drained {
		mark := *n.mark
		mark.Drained = true
		turn.Marked.Set(n.edit(), mark)
		return course{}
	}
	return course{ready: true}
}

func (c *cluster) startTurn(n *node, bid claim) {
	mark := turn.Mark{For: bid.name, Since: c.now}
	// Evicting pods that have nowhere to go would only keep them down for longer.
	if slices.ContainsFunc(c.nodes, func(other *node) bool { return other != n && other.takesPods() }) {
		mark.Cordoned, n.edit().Spec.Unschedulable = !n.Spec.Unschedulable, true
	} else {
		mark.Drained = true
	}
	turn.Marked.Set(n.edit(), mark)
	n.keepsTurn, c.inTurn = true, append(c.inTurn, n)
	if !n.controlPlane() && !slices.Contains(c.unavailable, n) {
		c.unavailable = append(c.unavailable, n)
	}
}

// takesPods counts a node in its turn, which will again, and a control plane, which takes CoreDNS.
func (n *node) takesPods() bool {
	return n.hasTurn() || !n.down() && !n.Spec.Unschedulable && !slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && t.Key != kube.LabelControlPlane
	})
}

// endTurn takes back a turn that nothing has a use for. Should the node have just
// begun, its own mark makes this write conflict.
func (n *node) endTurn() {
	if n.mark == nil || n.keepsTurn || n.given || n.begun() {
		return
	}
	n.annotate(string(turn.Marked), "")
	if n.mark.Cordoned {
		n.edit().Spec.Unschedulable = false
	}
}

// answerRequests serves upgrades by hand, ahead of every OSUpgrade.
func (c *cluster) answerRequests() {
	for _, n := range c.nodes {
		request, asked := turn.Requested.Get(n.Node)
		answer, _ := turn.Answered.Get(n.Node)
		if asked && answer.Key == request.Key && answer.Refused {
			continue
		}
		text := ""
		if asked && !n.begun() {
			bid := claim{name: request.Key, to: request.Version, last: true, maxUnavailable: 1, drainTimeout: defaultDrainTimeout}
			// Whichever turn the node has will do, once it is told that its release isn't refused.
			if h := c.barsGoingDown(n, bid); h != nil && h.reason == reasonVersionSkew {
				bid.barred = h
			} else if n.given {
				bid.barred = hinder(reasonRollingOut, "%s has a turn already", n.Name)
			}
			course := c.pursue(n, bid)
			answer = turn.Answer{Key: request.Key, Message: clip(course.drain + course.failure), Refused: course.failure != ""}
			if h := course.hindrance; h != nil {
				answer.Message, answer.Refused = clip(h.message), h.reason == reasonVersionSkew
			}
			if answer.Message != "" {
				text = turn.Answered.Text(answer)
			}
		}
		n.annotate(string(turn.Answered), text)
	}
}
