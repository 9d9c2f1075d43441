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

const defaultDrainTimeout, urgentDrainTimeout = 10 * time.Minute, time.Minute

// claim is a request for a turn, from a progress object or a manual upgrade.
type claim struct {
	name string
	to   version.Version
	// last is false for an intermediate hop.
	last           bool
	maxUnavailable int
	drainTimeout   time.Duration
	// urgent gives up on the drain, and not on the turn.
	urgent bool
	// blocked is a reason of the claim's own not to get a turn now, such as a closed window.
	blocked *blocker
	// unready holds a turn that has begun, while the pods that its drain has moved don't work.
	unready *blocker
}

// turnState is how far a claim has got. At most one field is set.
type turnState struct {
	blocker *blocker
	drain   string // what the drain waits for
	failure string
	ready   bool
}

// advanceTurn advances a claim by one step: mark and cordon, drain, mark as drained, ready. Each step depends only on
// what the API has, so no two writes depend on each other.
func (c *cluster) advanceTurn(n *node, wanted claim) turnState {
	if wanted.blocked != nil {
		return turnState{blocker: wanted.blocked}
	}
	if n.mark == nil || n.mark.For != wanted.name {
		if b := c.turnBlocker(n, wanted); b != nil {
			return turnState{blocker: b}
		}
		c.startTurn(n, wanted)
		return turnState{blocker: newBlocker(reasonRollingOut, "the turn of %s is starting", n.Name)}
	}
	if !n.mark.Drained {
		left := n.drain.of(*n.mark)
		if wanted.urgent && c.now.Sub(n.mark.Since.Time) > urgentDrainTimeout {
			left.waitsFor = ""
		}
		if left.waitsFor != "" && c.now.Sub(n.mark.Since.Time) > wanted.drainTimeout && left.known {
			return turnState{failure: fmt.Sprintf("its drain had not finished after %s: %s", wanted.drainTimeout, left.cause)}
		}
		n.keepsTurn = true
		if left.waitsFor != "" {
			return turnState{drain: left.waitsFor}
		} else if wanted.unready != nil {
			return turnState{blocker: wanted.unready}
		}
	}
	// A node that waits for an etcd member keeps its turn, because the member may soon be back. Any other blocked node
	// gives its turn up, so that workers never wait for each other.
	b := c.downtimeBlocker(n, wanted)
	n.keepsTurn = b == nil || b.reason == reasonWaitingForQuorum
	if b != nil {
		return turnState{blocker: b}
	}
	if !n.mark.Drained {
		mark := *n.mark
		mark.Drained = true
		turn.Marked.Set(n.edit(), mark)
		return turnState{}
	}
	return turnState{ready: true}
}

func (c *cluster) startTurn(n *node, wanted claim) {
	mark := turn.Mark{For: wanted.name, Since: c.now}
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

// takesPods reports whether evicted pods could run on the node. That includes a node in its turn, which will be back,
// and a control plane, which can run CoreDNS. The taint of a cordon is ignored, because it outlasts the uncordon by a
// moment, which is just when the next turn starts.
func (n *node) takesPods() bool {
	return n.hasTurn() || !n.down() && !n.Spec.Unschedulable &&
		!slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool {
			return t.Effect != corev1.TaintEffectPreferNoSchedule && t.Key != kube.LabelControlPlane &&
				t.Key != corev1.TaintNodeUnschedulable
		})
}

// endTurn withdraws a turn that nothing needs. If the node has just begun its upgrade, this write fails with a
// conflict.
func (n *node) endTurn() {
	if n.mark == nil || n.keepsTurn || n.given || n.begun() {
		return
	}
	n.annotate(string(turn.Marked), "")
	if n.mark.Cordoned {
		n.edit().Spec.Unschedulable = false
	}
}

// uncordon lifts the cordon of a turn that goes on.
func (n *node) uncordon() {
	if n.mark != nil && n.mark.Cordoned {
		mark := *n.mark
		mark.Cordoned, n.edit().Spec.Unschedulable = false, false
		turn.Marked.Set(n.edit(), mark)
	}
}

// answerRequests gives turns to manual upgrades, ahead of every OSUpgrade.
func (c *cluster) answerRequests() {
	for _, n := range c.nodes {
		request, asked := turn.Requested.Get(n.Node)
		answer, _ := turn.Answered.Get(n.Node)
		if asked && answer.Key == request.Key && answer.Refused {
			continue
		}
		text := ""
		if asked && !n.begun() {
			wanted := claim{
				name: request.Key, to: request.Version, last: true, maxUnavailable: 1, drainTimeout: defaultDrainTimeout,
				urgent: request.Urgent,
			}
			// The node may use a turn that it has for another upgrade, once it knows that its release isn't refused.
			if b := c.downtimeBlocker(n, wanted); b != nil && b.reason == reasonVersionSkew {
				wanted.blocked = b
			} else if n.given {
				wanted.blocked = newBlocker(reasonRollingOut, "%s has a turn already", n.Name)
			}
			state := c.advanceTurn(n, wanted)
			answer = turn.Answer{Key: request.Key, Message: clip(state.drain + state.failure), Refused: state.failure != ""}
			if b := state.blocker; b != nil {
				answer.Message, answer.Refused = clip(b.message), b.reason == reasonVersionSkew
			}
			if answer.Message != "" {
				text = turn.Answered.Text(answer)
			}
		}
		n.annotate(string(turn.Answered), text)
	}
}
