package rollout

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade/turn"
)

// cluster is the state of the nodes, which all rollouts share during one call of decide.
type cluster struct {
	now    metav1.Time
	survey *survey
	// nodes has the control planes first, and then the workers, each sorted by name.
	nodes, controlPlanes []*node
	// inTurn has the nodes with any kind of turn. unavailable has the workers that have a turn or are down.
	inTurn, unavailable []*node
	downloads           int
	// addons is set while the add-ons are being upgraded.
	addons *blocker
}

// node is the state of a Node during one call of decide.
type node struct {
	*corev1.Node
	// next is the changed Node to write, or nil.
	next *corev1.Node

	mirror           *v1alpha1.MonoKSConfig // nil if it has none
	version          version.Version        // the committed release; zero if unknown
	board, installID string
	mark             *turn.Mark
	drain            drain

	// holder is the upgrade that has this node, so that other upgrades must wait.
	holder *v1alpha1.OSUpgrade
	// ordered is true if the node is working on a release. given is true if a progress object has spec.turn set.
	ordered, given bool
	// keepsTurn and upgradeDue are set while decide goes through the rollouts.
	keepsTurn, upgradeDue bool
}

func newCluster(f facts, owners map[types.UID]*v1alpha1.OSUpgrade) *cluster {
	c, named := &cluster{now: f.now, survey: f.survey}, make(map[string]*node, len(f.nodes))
	var workers []*node
	for _, object := range slices.SortedFunc(slices.Values(f.nodes), func(a, b *corev1.Node) int {
		return cmp.Compare(a.Name, b.Name)
	}) {
		n := &node{Node: object, mirror: f.mirrors[object.Name], drain: f.drains[object.Name]}
		if n.mirror != nil {
			n.version, _ = version.Parse(n.mirror.Status.Version) // One that can't be read is unknown.
			n.board, n.installID = n.mirror.Status.Board, n.mirror.Status.InstallID
		}
		if mark, ok := turn.Marked.Get(object); ok {
			n.mark = &mark
		}
		named[n.Name] = n
		if n.controlPlane() {
			c.controlPlanes = append(c.controlPlanes, n)
		} else {
			workers = append(workers, n)
		}
	}
	c.nodes = slices.Concat(c.controlPlanes, workers)
	for _, progress := range f.progresses {
		n := named[progress.Spec.NodeName]
		// An agent ignores an object that is being deleted.
		if n == nil || progress.DeletionTimestamp != nil {
			continue
		}
		if progress.Spec.Turn || n.mark != nil && n.mark.For == turnName(progress) && staged(progress) {
			n.given, n.holder = n.given || progress.Spec.Turn, owners[progress.Spec.SourceRef.UID]
		}
		if phase := progress.Status.Phase; progress.Spec.Release != nil && !phase.Final() {
			n.ordered = true
			c.reserveDownload(!n.down() && (phase == v1alpha1.ProgressPending || phase == v1alpha1.ProgressDownloading))
		}
	}
	for _, n := range c.nodes {
		if n.hasTurn() {
			c.inTurn = append(c.inTurn, n)
		}
		if !n.controlPlane() && (n.hasTurn() || n.down()) {
			c.unavailable = append(c.unavailable, n)
		}
	}
	return c
}

// controlPlane reads a label that a node can't set. It never trusts the node's own MonoKSConfig.
func (n *node) controlPlane() bool { return kube.IsControlPlane(n.Node) }

func (n *node) down() bool { return kube.IsDown(n.Node) }

// begun reports whether the node is upgrading, even if the upgrade was forced or its OSUpgrade is deleted.
func (n *node) begun() bool { return n.Annotations[turn.Upgrading] != "" }

func (n *node) hasTurn() bool { return n.mark != nil || n.given || n.begun() }

// reported returns the status that a control plane has published in its MonoKSConfig.
func (n *node) reported() v1alpha1.ControlPlaneStatus {
	if n.mirror == nil {
		return v1alpha1.ControlPlaneStatus{}
	}
	return n.mirror.Status.ControlPlane
}

// kubelet returns the Kubernetes version of the node's release, or else of its kubelet.
func (n *node) kubelet() version.Version {
	if !n.version.IsZero() {
		return n.version.Kubernetes()
	}
	v, _ := version.Parse(n.Status.NodeInfo.KubeletVersion) // One that can't be read is unknown.
	return v
}

// apiServer returns the version of a control plane's API server.
func (n *node) apiServer() version.Version {
	if v, err := version.Parse(n.reported().Version); err == nil {
		return v
	}
	return n.kubelet()
}

// edit returns the copy of the Node that will be written.
func (n *node) edit() *corev1.Node {
	if n.next == nil {
		n.next = n.DeepCopy()
	}
	return n.next
}

// annotate sets an annotation, or removes it if the value is empty.
func (n *node) annotate(key, value string) {
	switch {
	case n.Annotations[key] == value:
	case value == "":
		delete(n.edit().Annotations, key)
	default:
		metav1.SetMetaDataAnnotation(&n.edit().ObjectMeta, key, value)
	}
}
