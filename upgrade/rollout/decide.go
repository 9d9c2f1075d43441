package rollout

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/version"
)

// facts are all that decide goes by.
type facts struct {
	upgrades   []*v1alpha1.OSUpgrade
	progresses []*v1alpha1.OSUpgradeProgress
	nodes      []node
	now        metav1.Time
}

// node is a Node, and what its mirror says of it.
type node struct {
	name    string
	labels  labels.Set
	version version.Version // the committed release; zero if unknown
	board   string
}

// controlPlane goes by a label that a node can't set, and never by its mirror.
func (n node) controlPlane() bool { return n.labels.Has(labelControlPlane) }

// write is one request to the API server, and the event that follows its success.
type write struct {
	verb     verb
	progress *v1alpha1.OSUpgradeProgress
	upgrade  *v1alpha1.OSUpgrade
	event    event
}

type verb int

const (
	createProgress verb = iota
	updateSpec
	updateStatus
	deleteProgress
	updateUpgrade
)

type event struct {
	reason, message string
	warning         bool
}

// pass is what the upgrades share while they are decided, oldest first.
type pass struct {
	now   metav1.Time
	nodes []node
	// turnTaken is true if a node of any upgrade has the turn.
	turnTaken bool
	// holders has, for a node's name, the upgrade that others must wait for.
	holders map[string]*v1alpha1.OSUpgrade
	// ordered has the nodes that are working on some release.
	ordered map[string]bool
}

// decide returns the next writes, at most one for each object. None depends on
// another's success, so any of them may fail.
func decide(f facts) []write {
	upgrades := slices.DeleteFunc(slices.Clone(f.upgrades), func(u *v1alpha1.OSUpgrade) bool { return u.DeletionTimestamp != nil })
	slices.SortFunc(upgrades, func(a, b *v1alpha1.OSUpgrade) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(displayName(a), displayName(b)))
	})
	p := pass{
		now:     f.now,
		nodes:   slices.SortedFunc(slices.Values(f.nodes), func(a, b node) int { return cmp.Compare(a.name, b.name) }),
		holders: map[string]*v1alpha1.OSUpgrade{},
		ordered: map[string]bool{},
	}
	owners := map[types.UID]*v1alpha1.OSUpgrade{}
	owned := map[types.UID]map[string]*v1alpha1.OSUpgradeProgress{}
	for _, upgrade := range upgrades {
		owners[upgrade.UID], owned[upgrade.UID] = upgrade, map[string]*v1alpha1.OSUpgradeProgress{}
	}
	var writes []write
	for _, progress := range f.progresses {
		uid, name := progress.Spec.SourceRef.UID, progress.Spec.NodeName
		if progress.Spec.Turn {
			p.turnTaken, p.holders[name] = true, owners[uid]
		}
		if progress.Spec.Release != nil && !progress.Status.Phase.Final() {
			p.ordered[name] = true
		}
		if owners[uid] == nil || owned[uid][name] != nil {
			writes = append(writes, deletion(progress)...)
		} else {
			owned[uid][name] = progress
		}
	}
	for _, upgrade := range upgrades {
		writes = append(writes, p.decideUpgrade(upgrade, owned[upgrade.UID])...)
	}
	return writes
}

func (p *pass) decideUpgrade(upgrade *v1alpha1.OSUpgrade, progresses map[string]*v1alpha1.OSUpgradeProgress) (writes []write) {
	r := newRollout(upgrade, p.now)
	for _, n := range p.nodes {
		// A node in its turn finishes, even if it is no longer selected.
		if progress := progresses[n.name]; r.selects(n) || progress != nil && progress.Spec.Turn {
			r.parts = append(r.parts, r.assess(n, progress, p.holders[n.name]))
			delete(progresses, n.name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(progresses)) {
		writes = append(writes, deletion(progresses[name])...)
	}
	r.holdBack()

	// One that hasn't been looked at yet keeps its place in the line. One that
	// is stuck or paused gives it up, or the upgrade that corrects it could never start.
	keepsPlace := r.pinned && r.halted() == nil && !upgrade.Spec.Paused || !seen(upgrade)
	for _, part := range r.parts {
		name := part.node.name
		if keepsPlace && part.stage != done && p.holders[name] == nil {
			p.holders[name] = upgrade
		}
		if w, ok := r.step(part, !p.ordered[name], !p.turnTaken && r.mayTakeTurn(part)); ok {
			p.turnTaken = p.turnTaken || w.progress.Spec.Turn
			writes = append(writes, w)
		}
	}
	if r.pinned { // Until then the status is resolve's.
		writes = append(writes, statusWrites(upgrade, r.status())...)
	}
	return writes
}

func deletion(progress *v1alpha1.OSUpgradeProgress) []write {
	if progress.DeletionTimestamp != nil {
		return nil
	}
	return []write{{verb: deleteProgress, progress: progress}}
}

func displayName(upgrade *v1alpha1.OSUpgrade) string { return upgrade.Namespace + "/" + upgrade.Name }
