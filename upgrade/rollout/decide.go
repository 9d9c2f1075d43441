package rollout

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"monok8s.io/monok8s/api/v1alpha1"
)

// facts are the inputs of decide.
type facts struct {
	upgrades   []*v1alpha1.OSUpgrade
	progresses []*v1alpha1.OSUpgradeProgress
	nodes      []*corev1.Node
	// mirrors and drains are keyed by node name. A mirror is the MonoKSConfig that a node publishes.
	mirrors map[string]*v1alpha1.MonoKSConfig
	drains  map[string]drain
	// survey is nil if no rollout needs it.
	survey *survey
	now    metav1.Time
}

// write is one request to the API server, and the event to record if it succeeds. An update fails if the object has
// changed since it was read.
type write struct {
	verb                  verb
	progress, oldProgress *v1alpha1.OSUpgradeProgress
	upgrade, oldUpgrade   *v1alpha1.OSUpgrade
	node, oldNode         *corev1.Node
	event                 event
}

type verb int

const (
	createProgress verb = iota
	updateSpec
	updateStatus
	deleteProgress
	updateUpgrade
	updateNode
)

type event struct {
	reason, message string
	warning         bool
}

// decide returns the next writes, at most one for each object. None depends on
// another's success, so any of them may fail.
func decide(f facts) []write {
	upgrades := slices.DeleteFunc(slices.Clone(f.upgrades), func(u *v1alpha1.OSUpgrade) bool {
		return u.DeletionTimestamp != nil
	})
	slices.SortFunc(upgrades, func(a, b *v1alpha1.OSUpgrade) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(displayName(a), displayName(b)))
	})
	owners := map[types.UID]*v1alpha1.OSUpgrade{}
	owned := map[types.UID]map[string]*v1alpha1.OSUpgradeProgress{}
	for _, upgrade := range upgrades {
		owners[upgrade.UID], owned[upgrade.UID] = upgrade, map[string]*v1alpha1.OSUpgradeProgress{}
	}
	var writes []write
	for _, progress := range f.progresses {
		uid, name := progress.Spec.SourceRef.UID, progress.Spec.NodeName
		if owners[uid] == nil || owned[uid][name] != nil {
			writes = append(writes, deletion(progress)...)
		} else {
			owned[uid][name] = progress
		}
	}
	c := newCluster(f, owners)
	c.orderAddons()
	c.answerRequests()
	for _, upgrade := range upgrades {
		writes = append(writes, c.decideUpgrade(upgrade, owned[upgrade.UID])...)
	}
	for _, n := range c.nodes {
		n.endTurn()
		n.syncTaints()
		if n.next != nil {
			writes = append(writes, write{verb: updateNode, node: n.next, oldNode: n.Node})
		}
	}
	return writes
}

func (c *cluster) decideUpgrade(upgrade *v1alpha1.OSUpgrade,
	progresses map[string]*v1alpha1.OSUpgradeProgress) (writes []write) {
	r := newRollout(upgrade, c.now)
	for _, n := range c.nodes {
		// A node in its turn finishes, even if it is no longer selected.
		if progress := progresses[n.Name]; r.selects(n) || progress != nil && progress.Spec.Turn {
			r.parts = append(r.parts, r.assess(n, progress))
			delete(progresses, n.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(progresses)) {
		writes = append(writes, deletion(progresses[name])...)
	}
	r.watchWorkloads(c)
	r.holdBack(c)

	// An upgrade that is not resolved yet keeps its place in the queue. One that is stuck or paused loses it, because
	// otherwise the upgrade that corrects it could never start.
	keepsPlace := r.canProceed() || !seen(upgrade)
	for i := range r.parts {
		p := &r.parts[i]
		if keepsPlace && p.stage != done && p.reason != reasonVersionSkew {
			p.node.holder = cmp.Or(p.node.holder, upgrade)
			p.node.upgradeDue = p.node.upgradeDue || !upgrade.Spec.StageOnly && p.node.holder == upgrade
		}
		if w, ok := r.step(p, c); ok {
			writes = append(writes, w)
		}
	}
	if r.pinned { // Until then, resolve writes the status.
		writes = append(writes, statusWrites(upgrade, r.status(c))...)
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
