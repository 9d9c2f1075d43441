package rollout

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/upgrade/turn"
)

// world feeds the controller's decisions back to it as facts.
type world struct {
	facts
	t      require.TestingT
	events []string
	// stuck has what keeps a node from being drained.
	stuck map[string]string
}

// newWorld takes nodes as NAME=VERSION. A name that starts with cp is a control plane's.
func newWorld(t require.TestingT, nodes ...string) *world {
	w := &world{
		t: t, facts: facts{now: metav1.Unix(1_800_000_000, 0), mirrors: map[string]*v1alpha1.MonoKSConfig{}},
		stuck: map[string]string{},
	}
	w.join(nodes...)
	return w
}

func (w *world) join(nodes ...string) {
	for _, text := range nodes {
		name, at, _ := strings.Cut(text, "=")
		n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{v1alpha1.LabelControlAgent: "true", "name": name},
			Annotations: map[string]string{},
		}}
		if strings.HasPrefix(name, "cp") {
			n.Labels[kube.LabelControlPlane] = ""
		}
		w.nodes = append(w.nodes, n)
		w.mirrors[name] = &v1alpha1.MonoKSConfig{Status: v1alpha1.MonoKSConfigStatus{Board: "qemu-aarch64", Version: at}}
	}
}

func (w *world) node(name string) *corev1.Node {
	i := slices.IndexFunc(w.nodes, func(n *corev1.Node) bool { return n.Name == name })
	require.GreaterOrEqual(w.t, i, 0, "there is no node %s", name)
	return w.nodes[i]
}

func (w *world) setReady(name string, ready corev1.ConditionStatus) {
	w.node(name).Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}
}

// evict is a round of every drain.
func (w *world) evict() {
	w.drains = map[string]drain{}
	for _, n := range w.nodes {
		if mark, ok := turn.Marked.Get(n); ok && !mark.Drained {
			w.drains[n.Name] = drain{turn: mark, known: true, waitsFor: w.stuck[n.Name], cause: w.stuck[n.Name]}
		}
	}
}

func (w *world) named(match func(*corev1.Node) bool) (names []string) {
	for _, n := range w.nodes {
		if match(n) {
			names = append(names, n.Name)
		}
	}
	return names
}

func (w *world) cordoned() []string {
	return w.named(func(n *corev1.Node) bool { return n.Spec.Unschedulable })
}

func (w *world) remove(u *v1alpha1.OSUpgrade) {
	w.upgrades = slices.DeleteFunc(w.upgrades, func(other *v1alpha1.OSUpgrade) bool { return other == u })
}

func inlineCatalog(digit string) *v1alpha1.CatalogSource {
	text := "stable: v1.36.3-r1\nimages:\n"
	for _, v := range []string{"v1.36.3", "v1.36.3-r1", "v1.36.3-r2", "v1.37.2"} {
		text += fmt.Sprintf("- {version: %s, url: 'https://example.com/%[1]s', checksum: '%s'}\n",
			v, strings.Repeat(digit, 64))
	}
	return &v1alpha1.CatalogSource{Inline: text}
}

// create adds an upgrade that the controller has not seen.
func (w *world) create(name, desired string) *v1alpha1.OSUpgrade {
	w.now.Time = w.now.Add(time.Second)
	u := &v1alpha1.OSUpgrade{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: name, UID: types.UID(w.now.String()), Generation: 1, CreationTimestamp: w.now,
		},
		Spec: v1alpha1.OSUpgradeSpec{DesiredVersion: desired, Catalog: inlineCatalog("a")},
	}
	w.upgrades = append(w.upgrades, u)
	return u
}

func (w *world) resolve(u *v1alpha1.OSUpgrade) {
	source, err := parse("inline", []byte(u.Spec.Catalog.Inline))
	for _, write := range statusWrites(u,
		resolved(u, reading{source: source, request: u.Spec.Desired(), err: err}, w.now)) {
		w.perform(write)
	}
}

func (w *world) apply(name, desired string, changes ...func(*v1alpha1.OSUpgradeSpec)) *v1alpha1.OSUpgrade {
	u := w.create(name, desired)
	for _, change := range changes {
		change(&u.Spec)
	}
	w.resolve(u)
	w.settle()
	return u
}

func (w *world) edit(u *v1alpha1.OSUpgrade, change func(*v1alpha1.OSUpgradeSpec)) {
	change(&u.Spec)
	u.Generation++
	w.settle()
	if !pinned(u) {
		w.resolve(u)
	}
	w.settle()
}

// settle also checks that the controller goes quiet, though the clock moves.
func (w *world) settle() {
	for range 30 {
		w.now.Time = w.now.Add(time.Second)
		w.evict()
		writes := decide(w.facts)
		if len(writes) == 0 {
			return
		}
		for _, write := range writes {
			w.perform(write)
		}
	}
	require.Fail(w.t, "the controller never stops writing")
}

// perform checks the rules that hold at every write.
func (w *world) perform(write write) {
	i := slices.IndexFunc(w.progresses, func(p *v1alpha1.OSUpgradeProgress) bool {
		return write.progress != nil && p.Name == write.progress.Name
	})
	switch write.verb {
	case createProgress:
		require.Equal(w.t, -1, i)
		w.progresses = append(w.progresses, write.progress)
	case updateSpec:
		if w.progresses[i].Spec.Turn {
			require.True(w.t, w.progresses[i].Status.Phase.Final(), "a turn was disturbed")
		}
		w.progresses[i].Spec = write.progress.Spec
	case updateStatus:
		if w.progresses[i].Spec.Release != nil && !strings.HasPrefix(write.progress.Status.FailureReason, "its drain") {
			require.Equal(w.t, w.progresses[i].Status.Phase, write.progress.Status.Phase, "the phase is the node's")
		}
		w.progresses[i].Status = write.progress.Status
	case deleteProgress:
		w.progresses = slices.Delete(w.progresses, i, i+1)
	case updateNode:
		*w.node(write.node.Name) = *write.node
	case updateUpgrade:
		for _, u := range w.upgrades {
			if u.UID == write.upgrade.UID {
				u.Status = write.upgrade.Status
			}
		}
	}
	if write.event.reason != "" {
		w.events = append(w.events, write.event.reason)
	}
	working := map[string]bool{}
	for _, p := range w.orders() {
		require.False(w.t, working[p.Spec.NodeName], "a node has two orders")
		working[p.Spec.NodeName] = true
	}
}

func (w *world) turns() (nodes []string) {
	for _, p := range w.progresses {
		if p.Spec.Turn {
			nodes = append(nodes, p.Spec.NodeName)
		}
	}
	return nodes
}

func (w *world) orders() []*v1alpha1.OSUpgradeProgress {
	return slices.DeleteFunc(slices.Clone(w.progresses), func(p *v1alpha1.OSUpgradeProgress) bool {
		return p.Spec.Release == nil || p.Status.Phase.Final()
	})
}

func (w *world) progress(u *v1alpha1.OSUpgrade, node string) *v1alpha1.OSUpgradeProgress {
	i := slices.IndexFunc(w.progresses, func(p *v1alpha1.OSUpgradeProgress) bool {
		return p.Spec.SourceRef.UID == u.UID && p.Spec.NodeName == node
	})
	require.GreaterOrEqual(w.t, i, 0, "%s has no progress object for %s", u.Name, node)
	return w.progresses[i]
}

func (w *world) report(u *v1alpha1.OSUpgrade, node string, phase v1alpha1.ProgressPhase) {
	p := w.progress(u, node)
	require.NotNil(w.t, p.Spec.Release, "%s was given no release", node)
	p.Status.Phase = phase
	w.settle()
}

func (w *world) mirror(name, at string) { w.mirrors[name].Status.Version = at }

// stage has every node that was given a release stage it, until no more are given one.
func (w *world) stage(u *v1alpha1.OSUpgrade) {
	for _, p := range w.orders() {
		if p.Status.Phase == v1alpha1.ProgressPending && p.Spec.SourceRef.UID == u.UID {
			w.report(u, p.Spec.NodeName, v1alpha1.ProgressStaged)
			w.stage(u)
			return
		}
	}
}

func (w *world) commit(u *v1alpha1.OSUpgrade, node string) {
	require.Contains(w.t, w.turns(), node)
	w.mirror(node, w.progress(u, node).Spec.Release.Version)
	w.report(u, node, v1alpha1.ProgressCompleted)
}

// hop takes a node through its release.
func (w *world) hop(u *v1alpha1.OSUpgrade, node string) {
	w.report(u, node, v1alpha1.ProgressStaged)
	require.Equal(w.t, []string{node}, w.turns())
	w.commit(u, node)
}

func state(u *v1alpha1.OSUpgrade) string {
	return fmt.Sprintf("%s: %s", u.Status.Phase, u.Status.Message)
}
