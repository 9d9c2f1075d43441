package rollout

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade/turn"
)

// storm is a world with agents. They have no guards of their own, so only the controller keeps the rules.
type storm struct {
	*world
	t *rapid.T
	// busy has the release of each node that is past cancelling, and so is down or about to be.
	busy map[string]string
	// sent are the writes that are on their way, each with what its object was.
	sent []sentWrite
	// limit is the highest maxUnavailable that there has been.
	limit int
}

type sentWrite struct {
	write
	before string
}

// Whatever users and nodes do, and whichever writes come late or get lost, no rule
// is broken. Once that stops, every rollout comes to an end. -rapid.seed repeats a run.
func TestNoOrderOfEventsBreaksARule(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := &storm{world: newWorld(t), t: t, busy: map[string]string{}, limit: 1}
		at := rapid.SampledFrom([]string{"v1.35.3", "v1.36.3"}).Draw(t, "start")
		for i := range rapid.SampledFrom([]int{1, 2, 3, 3, 5}).Draw(t, "control planes") {
			s.join(fmt.Sprintf("cp%d=%s", i, at))
		}
		for i := range rapid.IntRange(0, 4).Draw(t, "workers") {
			s.join(fmt.Sprintf("w%d=%s", i, at))
		}
		s.resolve(s.create("first", "latest"))
		for range rapid.IntRange(20, 120).Draw(t, "rounds") {
			s.control()
			for _, n := range s.nodes {
				if !s.chance(4) {
					s.act(n, true)
				}
			}
			if s.chance(3) {
				s.upset()
			}
			s.deliver(s.chance(8))
			s.checkAlways()
		}
		s.calm()
		for _, u := range s.upgrades {
			if meta.IsStatusConditionTrue(u.Status.Conditions, v1alpha1.ConditionReconciling) {
				require.Contains(t, []string{reasonVersionSkew, reasonNoNodes}, u.Status.Reason, s.states())
			}
		}
		s.upgrades = nil
		last := s.apply("last", "latest")
		s.calm()
		require.Equal(t, v1alpha1.UpgradeCompleted, last.Status.Phase, state(last))
		require.Empty(t, s.cordoned())
	})
}

func (s *storm) states() (text string) {
	for _, u := range s.upgrades {
		text += fmt.Sprintln(u.Name, u.Status.ResolvedVersion, u.Spec.NodeSelector, state(u))
	}
	for _, p := range s.progresses {
		text += fmt.Sprintln(p.Spec.SourceRef.Name, p.Spec.NodeName, s.mirrors[p.Spec.NodeName].Status.Version,
			p.Status.Phase, p.Status.Message)
	}
	return text
}

func (s *storm) chance(oneIn int) bool { return rapid.IntRange(1, oneIn).Draw(s.t, "chance") == oneIn }

// control is one pass, whose writes are not made yet.
func (s *storm) control() {
	s.now.Time = s.now.Add(20 * time.Second)
	s.evict()
	for _, w := range decide(s.facts) {
		if w.verb == updateSpec && w.progress.Spec.Turn && !w.oldProgress.Spec.Turn {
			s.checkTurn(s.node(w.progress.Spec.NodeName),
				cmp.Or(w.upgrade.Spec.MaxUnavailable, new(intstr.IntOrString)).IntValue())
		}
		s.sent = append(s.sent, sentWrite{w, s.stateOf(w)})
	}
}

// stateOf stands for a resourceVersion.
func (s *storm) stateOf(w write) string {
	var found []any
	for _, n := range s.nodes {
		if w.verb == updateNode && n.Name == w.node.Name {
			found = append(found, n)
		}
	}
	for _, p := range s.progresses {
		if w.progress != nil && p.Name == w.progress.Name {
			found = append(found, p)
		}
	}
	for _, u := range s.upgrades {
		if w.verb == updateUpgrade && u.UID == w.upgrade.UID {
			found = append(found, u)
		}
	}
	text, err := json.Marshal(found)
	require.NoError(s.t, err)
	return string(text)
}

// deliver makes the writes that don't conflict. A controller that dies loses some.
func (s *storm) deliver(dies bool) {
	for _, w := range s.sent {
		if s.stateOf(w.write) == w.before && (!dies || s.chance(2)) {
			s.perform(w.write)
		}
	}
	s.sent = nil
}

// act is one step of a node's agent.
func (s *storm) act(n *corev1.Node, faulty bool) {
	if kube.IsDown(n) {
		return
	}
	orders, order := s.orders(), &v1alpha1.OSUpgradeProgress{}
	if i := slices.IndexFunc(orders, func(p *v1alpha1.OSUpgradeProgress) bool {
		return p.Spec.NodeName == n.Name
	}); i >= 0 {
		order = orders[i]
	}
	status, own := &order.Status, &s.mirrors[n.Name].Status
	switch to := s.busy[n.Name]; {
	case to != "":
		s.finish(n, order, faulty && s.chance(8))
	case order.Spec.Turn && staged(order) && n.Annotations[turn.Upgrading] == "":
		n.Annotations[turn.Upgrading] = "true"
	case order.Spec.Turn && staged(order):
		status.Phase, s.busy[n.Name] = v1alpha1.ProgressRebooting, order.Spec.Release.Version
	case n.Annotations[turn.Upgrading] != "":
		delete(n.Annotations, turn.Upgrading)
	case n.Annotations[turn.AddonsOrdered] != "" && n.Annotations[turn.AddonsDone] != n.Annotations[turn.AddonsOrdered]:
		for _, other := range s.nodes {
			require.Equal(s.t, n.Annotations[turn.AddonsOrdered], s.kubelet(other).String(),
				"%s lacks the add-ons' images", other.Name)
		}
		n.Annotations[turn.AddonsDone] = n.Annotations[turn.AddonsOrdered]
	case order.Spec.Release != nil && order.Spec.Release.Version == own.Version:
		status.Phase = v1alpha1.ProgressCompleted
	case order.Spec.Release != nil:
		status.Phase = v1alpha1.ProgressStaged
	}
}

// finish ends a trial. A control plane has moved whether or not that passes.
func (s *storm) finish(n *corev1.Node, order *v1alpha1.OSUpgradeProgress, fails bool) {
	own, to, outcome := &s.mirrors[n.Name].Status, version.MustParse(s.busy[n.Name]), v1alpha1.ProgressFailed
	if kube.IsControlPlane(n) && to.Kubernetes().Compare(s.apiServer(n)) >= 0 {
		own.ControlPlane.Version = to.Kubernetes().String()
	}
	if !fails {
		if kube.IsControlPlane(n) && to.Kubernetes() != s.kubelet(n) {
			own.ControlPlane.UpgradedTo = to.Kubernetes().String()
		}
		own.Version, outcome = to.String(), v1alpha1.ProgressCompleted
	}
	if delete(s.busy, n.Name); order.Status.Phase == v1alpha1.ProgressRebooting {
		order.Status.Phase = outcome
	}
}

func (s *storm) upset() {
	u, n := pick(s.t, s.upgrades), pick(s.t, s.nodes)
	desired := rapid.SampledFrom([]string{"v1.36.3-r0", "stable", "v1.36.3-r2", "latest", "latest", "v1.40.0"})
	switch what := rapid.IntRange(0, 13).Draw(s.t, "upset"); {
	case what < 2:
		s.setReady(n.Name, corev1.ConditionUnknown)
	case what < 5:
		for _, name := range s.named(kube.IsDown) {
			s.setReady(name, corev1.ConditionTrue)
		}
	case what == 5:
		s.stuck = map[string]string{n.Name: "a budget"}
	case what == 6 && !kube.IsControlPlane(n):
		s.nodes = slices.DeleteFunc(s.nodes, func(other *corev1.Node) bool { return other == n })
		delete(s.busy, n.Name)
	case what == 7 && u != nil:
		s.remove(u)
		s.progresses = slices.DeleteFunc(s.progresses, func(p *v1alpha1.OSUpgradeProgress) bool {
			return p.Spec.SourceRef.UID == u.UID
		})
	case what < 12 && u != nil:
		u.Generation++
		rapid.SampledFrom([]func(*v1alpha1.OSUpgradeSpec){
			func(spec *v1alpha1.OSUpgradeSpec) { spec.DesiredVersion = desired.Draw(s.t, "edit") },
			func(spec *v1alpha1.OSUpgradeSpec) { spec.Paused = !spec.Paused },
			func(spec *v1alpha1.OSUpgradeSpec) { spec.StageOnly = !spec.StageOnly },
			func(spec *v1alpha1.OSUpgradeSpec) { spec.Retry++ },
			func(spec *v1alpha1.OSUpgradeSpec) { spec.MaxUnavailable, s.limit = new(intstr.FromInt(2)), 2 },
			func(spec *v1alpha1.OSUpgradeSpec) { spec.NodeSelector = nil },
			only("w0", "w1"), only("cp0", "cp1", "w2"),
		}).Draw(s.t, "edit")(&u.Spec)
	case len(s.upgrades) < 3:
		s.create(fmt.Sprint("u", s.now.Unix()), desired.Draw(s.t, "desired"))
	}
	for _, u := range s.upgrades {
		if !pinned(u) && !s.chance(3) {
			s.resolve(u)
		}
	}
}

// calm ends every fault, and lets all run until nothing changes.
func (s *storm) calm() {
	s.stuck = nil
	for _, n := range s.nodes {
		s.setReady(n.Name, corev1.ConditionTrue)
	}
	for _, u := range s.upgrades {
		if u.Spec.Paused, u.Spec.StageOnly = false, false; !pinned(u) {
			s.resolve(u)
		}
	}
	for quiet, round := 0, 0; quiet < 5; round++ {
		require.Less(s.t, round, 2000, "it never comes to rest")
		if s.control(); len(s.sent) > 0 {
			quiet = 0
		}
		s.deliver(false)
		for _, n := range s.nodes {
			s.act(n, false)
		}
		quiet++
		s.checkAlways()
	}
}

func (s *storm) kubelet(n *corev1.Node) version.Version {
	return version.MustParse(s.mirrors[n.Name].Status.Version).Kubernetes()
}

func (s *storm) apiServer(n *corev1.Node) version.Version {
	if text := s.mirrors[n.Name].Status.ControlPlane.Version; text != "" {
		return version.MustParse(text)
	}
	return s.kubelet(n)
}

func (s *storm) goingDown(n *corev1.Node) bool {
	return s.busy[n.Name] != "" || slices.Contains(s.turns(), n.Name)
}

// checkTurn is for the moment at which a node is told to go ahead.
func (s *storm) checkTurn(n *corev1.Node, maxUnavailable int) {
	out := s.named(func(other *corev1.Node) bool {
		return kube.IsControlPlane(other) == kube.IsControlPlane(n) &&
			(other == n || kube.IsDown(other) || s.goingDown(other))
	})
	if members := len(s.named(kube.IsControlPlane)); kube.IsControlPlane(n) {
		require.True(s.t, len(out) == 1 || members-len(out) > members/2, "etcd loses its quorum without %s", out)
	} else {
		require.LessOrEqual(s.t, len(out), max(maxUnavailable, 1), "%s are unavailable", out)
	}
}

func (s *storm) checkAlways() {
	planes := s.named(func(n *corev1.Node) bool { return kube.IsControlPlane(n) && s.goingDown(n) })
	if all := s.named(s.goingDown); len(planes) > 0 {
		require.Len(s.t, all, 1, "a control plane shares its turn")
	} else {
		require.LessOrEqual(s.t, len(all), s.limit)
	}
	for _, name := range s.named(kube.IsControlPlane) {
		server := s.apiServer(s.node(name))
		for _, n := range s.nodes {
			if kube.IsControlPlane(n) {
				require.LessOrEqual(s.t, server.Minor-s.apiServer(n).Minor, 1, "%s is too far past %s", name, n.Name)
			} else {
				require.LessOrEqual(s.t, s.kubelet(n).Minor, server.Minor, "%s is past %s", n.Name, name)
			}
		}
	}
}

func pick[T any](t *rapid.T, from []*T) *T {
	if len(from) == 0 {
		return nil
	}
	return from[rapid.IntRange(0, len(from)-1).Draw(t, "which")]
}
