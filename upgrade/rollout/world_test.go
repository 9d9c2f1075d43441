package rollout

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/version"
)

// world feeds the controller's decisions back to it as facts.
type world struct {
	facts
	t      require.TestingT
	events []string
}

// newWorld takes nodes as NAME=VERSION. A name that starts with cp is a control plane's.
func newWorld(t require.TestingT, nodes ...string) *world {
	w := &world{t: t, facts: facts{now: metav1.Unix(1_800_000_000, 0)}}
	w.join(nodes...)
	return w
}

func (w *world) join(nodes ...string) {
	for _, text := range nodes {
		name, at, _ := strings.Cut(text, "=")
		n := node{name: name, board: "qemu-aarch64", labels: labels.Set{v1alpha1.LabelControlAgent: "true", "name": name}}
		n.version, _ = version.Parse(at)
		if strings.HasPrefix(name, "cp") {
			n.labels[labelControlPlane] = ""
		}
		w.nodes = append(w.nodes, n)
	}
}

func inlineCatalog(digit string) *v1alpha1.CatalogSource {
	text := "stable: v1.36.3-r1\nimages:\n"
	for _, v := range []string{"v1.36.3", "v1.36.3-r1", "v1.36.3-r2", "v1.37.2"} {
		text += fmt.Sprintf("- {version: %s, url: 'https://example.com/%[1]s', checksum: '%s'}\n", v, strings.Repeat(digit, 64))
	}
	return &v1alpha1.CatalogSource{Inline: text}
}

// create adds an upgrade that the controller has not seen.
func (w *world) create(name, desired string) *v1alpha1.OSUpgrade {
	w.now.Time = w.now.Add(time.Second)
	u := &v1alpha1.OSUpgrade{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(w.now.String()), Generation: 1, CreationTimestamp: w.now},
		Spec:       v1alpha1.OSUpgradeSpec{DesiredVersion: desired, Catalog: inlineCatalog("a")},
	}
	w.upgrades = append(w.upgrades, u)
	return u
}

func (w *world) resolve(u *v1alpha1.OSUpgrade) {
	source, err := parse("inline", []byte(u.Spec.Catalog.Inline))
	for _, write := range statusWrites(u, resolved(u, source, u.Spec.Desired(), err, w.now)) {
		w.perform(write)
	}
}

func (w *world) apply(name, desired string) *v1alpha1.OSUpgrade {
	u := w.create(name, desired)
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
		if w.progresses[i].Spec.Release != nil {
			require.Equal(w.t, w.progresses[i].Status.Phase, write.progress.Status.Phase, "the phase is the node's")
		}
		w.progresses[i].Status = write.progress.Status
	case deleteProgress:
		w.progresses = slices.Delete(w.progresses, i, i+1)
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
	require.LessOrEqual(w.t, len(w.turns()), 1)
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

func (w *world) mirror(name, at string) {
	w.nodes[slices.IndexFunc(w.nodes, func(n node) bool { return n.name == name })].version = version.MustParse(at)
}

// hop takes a node through its release.
func (w *world) hop(u *v1alpha1.OSUpgrade, node string) {
	w.report(u, node, v1alpha1.ProgressStaged)
	require.Equal(w.t, []string{node}, w.turns())
	w.mirror(node, w.progress(u, node).Spec.Release.Version)
	w.report(u, node, v1alpha1.ProgressCompleted)
}

func state(u *v1alpha1.OSUpgrade) string {
	return fmt.Sprintf("%s: %s", u.Status.Phase, u.Status.Message)
}
