package rollout

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade/turn"
)

func only(names ...string) func(*v1alpha1.OSUpgradeSpec) {
	return func(s *v1alpha1.OSUpgradeSpec) {
		s.NodeSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{
			Key: "name", Operator: "In", Values: names,
		}}}
	}
}

func someWorkers(count int) (nodes []string) {
	for i := range count {
		nodes = append(nodes, fmt.Sprintf("w%d=v1.36.3", i))
	}
	return nodes
}

func TestNoControlPlaneTakesATurnWhileAMemberOfThreeIsDown(t *testing.T) {
	for name, fault := range map[string]func(*world){
		"its Node": func(w *world) { w.setReady("cp3", corev1.ConditionUnknown) },
		"only its etcd": func(w *world) {
			for _, mirror := range w.mirrors {
				mirror.Status.ControlPlane.EtcdMembers = []v1alpha1.EtcdMember{
					{Name: "cp1", Healthy: true}, {Name: "cp2", Healthy: true}, {Name: "cp3"},
				}
			}
		},
		"its Node was deleted": func(w *world) {
			w.nodes = w.nodes[:2]
			for _, mirror := range w.mirrors {
				mirror.Status.ControlPlane.EtcdMembers = []v1alpha1.EtcdMember{
					{Name: "cp1", Healthy: true}, {Name: "cp2", Healthy: true}, {Name: "cp3", Healthy: true},
				}
			}
		},
	} {
		w := newWorld(t, "cp1=v1.36.3", "cp2=v1.36.3", "cp3=v1.36.3")
		fault(w)
		u := w.apply("up", "stable", only("cp1", "cp2"))
		w.stage(u)
		assert.Empty(t, append(w.turns(), w.cordoned()...), name)
		assert.Equal(t, reasonWaitingForQuorum, u.Status.Reason, name)
		assert.Contains(t, u.Status.Message,
			"cp1 waits because etcd would have no quorum without it: of 3 members, these are down: cp3", name)
	}
}

func TestAMemberThatGoesDownDuringADrainHoldsTheTurnBack(t *testing.T) {
	w := newWorld(t, "cp1=v1.36.3", "cp2=v1.36.3", "cp3=v1.36.3")
	w.stuck["cp1"] = "a pod"
	u := w.apply("up", "stable")
	w.stage(u)
	w.setReady("cp3", corev1.ConditionFalse)
	delete(w.stuck, "cp1")
	w.settle()
	assert.Empty(t, w.turns())
	w.setReady("cp3", corev1.ConditionTrue)
	w.settle()
	assert.Equal(t, []string{"cp1"}, w.turns())
}

func TestNoDrainBeginsWhileAControlPlaneRestarts(t *testing.T) {
	for name, end := range map[string]func(*world){
		"it is back":      func(w *world) { delete(w.node("cp1").Annotations, string(turn.Rebooting)) },
		"it stays broken": func(w *world) { w.now.Time = w.now.Add(3 * time.Minute) },
	} {
		w := newWorld(t, "cp1=v1.36.3-r1", "w0=v1.36.3", "w1=v1.36.3")
		turn.Rebooting.Set(w.node("cp1"), turn.Claim{Since: w.now})
		turn.Rebooting.Set(w.node("w1"), turn.Claim{Since: w.now}) // A worker counts only once it is down.
		u := w.apply("up", "stable", only("w0"))
		w.stage(u)
		assert.Empty(t, append(w.turns(), w.cordoned()...), name)
		assert.Equal(t, reasonWaitingForTurn, u.Status.Reason, name)
		assert.Contains(t, u.Status.Message, "w0 waits because the control plane of cp1 is restarting", name)

		end(w)
		w.settle()
		assert.Equal(t, []string{"w0"}, w.turns(), name)
	}
}

func TestADrainThatNeverEndsHaltsTheRolloutAndLiftsTheCordon(t *testing.T) {
	w := newWorld(t, someWorkers(2)...)
	w.stuck["w0"] = "pod shop/db-0 can't be evicted: budget db"
	u := w.apply("up", "stable")
	w.stage(u)
	assert.Equal(t, []string{"w0"}, w.cordoned())
	assert.Contains(t, state(u), "RollingOut: w0 is draining: pod shop/db-0")

	w.now.Time = w.now.Add(10 * time.Minute)
	w.settle()
	assert.Equal(t, "Failed: w0 failed to upgrade to v1.36.3-r1: its drain had not finished after 10m0s: "+w.stuck["w0"],
		state(u))
	assert.Empty(t, append(w.turns(), w.cordoned()...))

	delete(w.stuck, "w0")
	w.edit(u, func(s *v1alpha1.OSUpgradeSpec) { s.Retry++ })
	w.hop(u, "w0")
}

func TestSomeoneElsesCordonStaysAndALoneNodeGetsNone(t *testing.T) {
	w := newWorld(t, someWorkers(2)...)
	w.node("w0").Spec.Unschedulable = true
	u := w.apply("up", "stable")
	w.hop(u, "w0")
	w.stage(u)
	assert.Equal(t, []string{"w1"}, w.turns())
	assert.Equal(t, []string{"w0"}, w.cordoned(), "the pods of w1 have nowhere to go")
}

func TestMaxUnavailableCountsNodesThatAreDownForAnyReason(t *testing.T) {
	w := newWorld(t, someWorkers(10)...)
	w.setReady("w9", corev1.ConditionUnknown)
	u := w.apply("up", "stable", func(s *v1alpha1.OSUpgradeSpec) { s.MaxUnavailable = new(intstr.FromString("39%")) })
	w.stage(u)
	assert.Equal(t, []string{"w0", "w1"}, w.turns())

	w.edit(u, func(s *v1alpha1.OSUpgradeSpec) { s.MaxUnavailable = new(intstr.FromString("1%")) })
	w.commit(u, "w0")
	w.commit(u, "w1")
	assert.Empty(t, w.turns())
	assert.Contains(t, state(u), "w2 waits because maxUnavailable is 1 and these workers are down or in a turn: w9")
}

func TestOnlySoManyDownloadAtOnce(t *testing.T) {
	w := newWorld(t, append(someWorkers(3), "cp=v1.36.3")...)
	u := w.apply("up", "stable", func(s *v1alpha1.OSUpgradeSpec) { s.MaxDownloads = 2 })
	require.Len(t, w.orders(), 2)
	assert.NotNil(t, w.progress(u, "cp").Spec.Release)
	assert.Equal(t, "w1 waits because spec.maxDownloads nodes are downloading", w.progress(u, "w1").Status.Message)
	w.setReady("w0", corev1.ConditionUnknown)
	w.settle()
	assert.NotNil(t, w.progress(u, "w1").Spec.Release, "a node that is down has no place")
	assert.Nil(t, w.progress(u, "w2").Spec.Release)
}

func TestWorkersAloneDoNotPassTheControlPlane(t *testing.T) {
	w := newWorld(t, "cp=v1.36.3", "w=v1.36.3")
	u := w.apply("workers", "latest", only("w"))
	assert.Equal(t, "Pending: w can't go to v1.37.2, which is past the API server's v1.36.3 on cp; "+
		"upgrade the control planes first", state(u))
	assert.Empty(t, w.orders())

	// The older one is not in the way of what it waits for.
	w.hop(w.apply("planes", "latest", only("cp")), "cp")
	w.hop(u, "w")
	assert.Equal(t, v1alpha1.UpgradeCompleted, u.Status.Phase)
}

func TestAControlPlaneThatFellBackCountsAsItsAPIServerDoes(t *testing.T) {
	w := newWorld(t, "cp=v1.36.3", "w=v1.36.3")
	w.mirrors["cp"].Status.ControlPlane.Version = "v1.37.2"
	w.hop(w.apply("up", "latest", only("w")), "w")
}

func TestAWorkersWordOnItsRoleCountsForNothing(t *testing.T) {
	w := newWorld(t, "cp=v1.36.3", "w=v1.36.3")
	w.mirrors["w"].Spec.ClusterRole = v1alpha1.RoleControlPlane
	w.mirrors["w"].Status.ControlPlane = v1alpha1.ControlPlaneStatus{Version: "v1.37.2", UpgradedTo: "v1.36.3"}
	u := w.apply("up", "stable")
	w.report(u, "w", v1alpha1.ProgressStaged)
	assert.Empty(t, w.turns())
	assert.Empty(t, w.node("w").Annotations)
}

func TestNoHopLeavesAnUntargetedNodeBehind(t *testing.T) {
	for other, want := range map[string]string{"old=v1.33.1": "past the kubelet's v1.33.1 on old",
		"cp2=v1.35.3": "past the API server's v1.35.3 on cp2"} {
		w := newWorld(t, "cp=v1.36.3", other)
		u := w.apply("up", "latest", only("cp"))
		w.stage(u)
		assert.Empty(t, w.turns())
		assert.Equal(t, reasonVersionSkew, u.Status.Reason)
		assert.Contains(t, u.Status.Message, want)
	}
}

func TestAddonsWaitForEveryNodeAndTheNextHopForThem(t *testing.T) {
	w := newWorld(t, "cp=v1.35.3", "w=v1.35.3")
	w.setReady("w", corev1.ConditionUnknown)
	u := w.apply("up", "latest")
	w.hop(u, "cp")
	w.mirrors["cp"].Status.ControlPlane.UpgradedTo = "v1.36.3"
	w.settle()
	assert.Empty(t, w.node("cp").Annotations, "an offline worker lacks the new images")
	assert.Contains(t, state(u), "w is not Ready")

	for _, to := range []string{"v1.36.3", "v1.37.2"} {
		w.setReady("w", corev1.ConditionTrue)
		w.mirrors["cp"].Status.ControlPlane.UpgradedTo = to
		w.settle()
		w.hop(u, "w")
		w.stage(u)
		assert.Empty(t, w.turns())
		assert.Contains(t, state(u), "RollingOut: cp is upgrading kube-proxy and CoreDNS to "+to)
		assert.Equal(t, to, w.node("cp").Annotations[turn.AddonsOrdered])
		w.node("cp").Annotations[turn.AddonsDone] = to
		if w.settle(); to == "v1.36.3" {
			w.commit(u, "cp")
		}
	}
	assert.Equal(t, v1alpha1.UpgradeCompleted, u.Status.Phase)
	assert.NotContains(t, w.node("cp").Annotations, turn.AddonsOrdered)
}

func TestATurnThatHasBegunOutlivesItsUpgrade(t *testing.T) {
	w := newWorld(t, "cp1=v1.36.3", "cp2=v1.36.3", "cp3=v1.36.3")
	u := w.apply("up", "latest")
	w.stage(u)
	w.node("cp1").Annotations[turn.Upgrading] = "true"
	w.report(u, "cp1", v1alpha1.ProgressUpgrading)

	w.remove(u)
	u = w.apply("up", "latest")
	w.report(u, "cp2", v1alpha1.ProgressStaged)
	assert.Empty(t, w.turns())
	assert.Equal(t, []string{"cp1"}, w.cordoned())
	assert.Contains(t, state(u), "cp2 waits for the turn of cp1 to end")

	w.mirror("cp1", "v1.37.2")
	delete(w.node("cp1").Annotations, turn.Upgrading)
	w.settle()
	assert.Equal(t, []string{"cp2"}, w.turns())
	assert.Equal(t, []string{"cp2"}, w.cordoned())

	w.remove(u)
	w.settle()
	assert.Empty(t, w.cordoned(), "a turn that has not begun is cancelled")
}

func TestStageOnlyRebootsNothing(t *testing.T) {
	w := newWorld(t, "cp=v1.36.3", "w=v1.36.3")
	u := w.apply("up", "latest", func(s *v1alpha1.OSUpgradeSpec) { s.StageOnly = true })
	w.report(u, "cp", v1alpha1.ProgressStaged)
	assert.Equal(t, reasonRollingOut, u.Status.Reason)
	w.stage(u)
	assert.Equal(t, "Pending: the release is staged; set spec.stageOnly to false to continue", state(u))
	assert.Empty(t, append(w.turns(), w.cordoned()...))
	w.edit(u, func(s *v1alpha1.OSUpgradeSpec) { s.StageOnly = false })
	assert.Equal(t, []string{"cp"}, w.turns())
}

func TestTurnsStartOnlyInTheWindow(t *testing.T) {
	w := newWorld(t, someWorkers(2)...) // It is Friday, 08:00 UTC.
	u := w.apply("up", "stable", func(s *v1alpha1.OSUpgradeSpec) {
		s.Window = &v1alpha1.Window{Days: []string{"Fri"}, Start: "23:00", End: "01:00", TimeZone: "Asia/Tokyo"}
	})
	w.stage(u)
	assert.Contains(t, state(u), "the window, which opens on Fri 2027-01-15 at 23:00 JST")

	w.stuck["w0"], w.now.Time = "a pod", time.Date(2027, 1, 15, 15, 59, 0, 0, time.UTC)
	w.settle()
	delete(w.stuck, "w0")
	w.now.Time = w.now.Add(2 * time.Minute)
	w.settle()
	w.commit(u, "w0")
	assert.Empty(t, w.turns())
	assert.Contains(t, state(u), "opens on Fri 2027-01-22")

	w.edit(u, func(s *v1alpha1.OSUpgradeSpec) { s.Window.TimeZone = "Asia/Tokio" })
	assert.Contains(t, state(u), `Rejected: spec.window: "Asia/Tokio" is not a time zone`)
}

func TestTheBootstrapTaintStaysWhileAnUpgradeIsDue(t *testing.T) {
	w := newWorld(t, "cp=v1.36.3-r1")
	u := w.apply("up", "stable")
	w.join("late=", "new=v1.36.3-r1")
	for _, n := range w.nodes[1:] {
		n.Spec.Taints = []corev1.Taint{{Key: v1alpha1.TaintBootstrap, Effect: corev1.TaintEffectNoSchedule}}
	}
	tainted := func() []string {
		w.settle()
		return w.named(func(n *corev1.Node) bool { return len(n.Spec.Taints) > 0 })
	}
	assert.Equal(t, []string{"late"}, tainted())
	w.mirror("late", "v1.36.3")
	assert.Equal(t, []string{"late"}, tainted())
	w.hop(u, "late")
	assert.Empty(t, tainted())
}

func TestANodeThatIsInstalledAfreshIsPickedUpAndOneThatRollsBackIsNot(t *testing.T) {
	w := newWorld(t, "w=v1.36.3")
	w.mirrors["w"].Status.InstallID = "first"
	u := w.apply("up", "stable")
	w.hop(u, "w")
	w.mirror("w", "v1.36.3")
	w.settle()
	assert.Empty(t, w.orders())
	w.mirrors["w"].Status.InstallID = "second"
	w.settle()
	w.hop(u, "w")
}

func TestOnlyTheConfigsOwnTaintsAreLifted(t *testing.T) {
	w := newWorld(t, "w=v1.36.3")
	theirs := corev1.Taint{Key: "quarantine", Effect: corev1.TaintEffectNoExecute}
	w.node("w").Spec.Taints = []corev1.Taint{theirs}
	for _, wanted := range [][]string{{"quarantine:NoExecute", "use=a:NoSchedule", "nonsense"}, {"use=b:NoSchedule"}} {
		w.mirrors["w"].Spec.NodeTaints = wanted
		w.settle()
		require.Len(t, w.node("w").Spec.Taints, 2)
		assert.Contains(t, wanted, w.node("w").Spec.Taints[1].ToString())
	}
	w.mirrors["w"].Spec.NodeTaints = nil
	w.settle()
	assert.Equal(t, []corev1.Taint{theirs}, w.node("w").Spec.Taints)
}

// Kubernetes removes the taint of a cordon a moment after the uncordon, and the next turn starts before that.
func TestANodeIsDrainedWhileTheOnlyOtherOneStillHasTheTaintOfItsCordon(t *testing.T) {
	w := newWorld(t, "cp=v1.36.3-r1", "w=v1.36.3")
	w.node("cp").Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}
	w.stage(w.apply("up", "stable", only("w")))
	assert.Equal(t, []string{"w"}, w.cordoned())
}

func TestAnUpgradeByHandTakesATurnToo(t *testing.T) {
	w := newWorld(t, "cp=v1.36.3", "w0=v1.36.3", "w1=v1.36.3")
	u := w.apply("up", "stable", only("w0"))
	w.stage(u)
	ask := func(key, to string) turn.Answer {
		turn.Requested.Set(w.node("w1"), turn.Request{Key: key, Version: version.MustParse(to)})
		w.settle()
		answer, _ := turn.Answered.Get(w.node("w1"))
		return answer
	}
	assert.True(t, ask("too far", "v1.37.2").Refused)
	assert.Contains(t, ask("second", "v1.36.3-r2").Message, "in a turn: w0")
	w.commit(u, "w0")
	mark, _ := turn.Marked.Get(w.node("w1"))
	assert.True(t, mark.Drained)
	assert.Equal(t, []string{"w1"}, w.cordoned())
	delete(w.node("w1").Annotations, string(turn.Requested))
	w.settle()
	assert.Empty(t, w.cordoned())
	assert.Empty(t, w.node("w1").Annotations)
}

func TestAnUpgradeByHandCannotPassTheAPIServerInAnothersTurn(t *testing.T) {
	for _, stuck := range []string{"", "a pod"} {
		w := newWorld(t, "cp=v1.36.3", "w=v1.36.3")
		w.stuck["w"] = stuck
		w.stage(w.apply("up", "stable", only("w")))
		for to, refused := range map[string]bool{"v1.37.2": true, "v1.36.3-r2": false} {
			turn.Requested.Set(w.node("w"), turn.Request{Key: to, Version: version.MustParse(to)})
			w.settle()
			answer, _ := turn.Answered.Get(w.node("w"))
			assert.Equal(t, to, answer.Key)
			assert.Equal(t, refused, answer.Refused, answer.Message)
		}
	}
}

func TestTheLastReadyDNSPodOfSeveralStays(t *testing.T) {
	now := time.Now()
	ready := corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "own"}, Status: ready}
	deleted := func(ago time.Duration) corev1.Pod {
		return corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{Time: now.Add(-ago)}}, Status: ready}
	}
	stays := func(others ...corev1.Pod) bool { return isLastReadyReplica(&pod, append(others, pod), now) }
	assert.False(t, stays(), "the only one")
	assert.False(t, stays(corev1.Pod{Status: ready}))
	assert.True(t, stays(corev1.Pod{}), "the other has yet to start")
	assert.True(t, stays(deleted(0)), "another drain has just taken the other")
	assert.False(t, stays(deleted(time.Hour)), "an old one lingers on a node that is off")
}
