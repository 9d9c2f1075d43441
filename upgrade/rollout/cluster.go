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

// cluster is the nodes, as all that is decided in one pass shares them.
type cluster struct {
	now metav1.Time
	// nodes starts with controlPlanes, and is by name after that.
	nodes, controlPlanes []*node
	// inTurn has those with a turn of any kind. unavailable has the workers among them, and those that are down.
	inTurn, unavailable []*node
	downloads           int
	// addons is set while they are being upgraded.
	addons *hindrance
}

// node is a Node during one pass.
type node struct {
	*corev1.Node
	// next is what it is to become, or nil.
	next *corev1.Node

	mirror           *v1alpha1.MonoKSConfig // nil if it has none
	version          version.Version        // the committed release; zero if unknown
	board, installID string
	mark             *turn.Mark
	drain            drain

	// holder is the upgrade that others must wait for.
	holder *v1alpha1.OSUpgrade
	// ordered says that it is working on some release, and given that a progress object has its turn.
	ordered, given bool
	// keepsTurn and upgradeDue are found as the pass goes on.
	keepsTurn, upgradeDue bool
}

func newCluster(f facts, owners map[types.UID]*v1alpha1.OSUpgrade) *cluster {
	c, named := &cluster{now: f.now}, make(map[string]*node, len(f.nodes))
	var workers []*node
	for _, object := range slices.SortedFunc(slices.Values(f.nodes), func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) }) {
		n := &node{Node: object, mirror: f.mirrors[object.Name], drain: f.drains[object.Name]}
		if n.mirror != nil {
			n.version, _ = version.Parse(n.mirror.Status.Version) // One that can't be read is unknown.
			n.board, n.installID = n.mirror.Status.Board, n.mirror.Status.InstallID
		}
		if mark, ok := turn.Marked.Get(object); ok {
			n.mark = &mark
		}
		if named[n.Name] = n; n.controlPlane() {
			c.controlPlanes = append(c.controlPlanes, n)
		} else {
			workers = append(workers, n)
		}
	}
	c.nodes = slices.Concat(c.controlPlanes, workers)
	for _, progress := range f.progresses {
		n := named[progress.Spec.NodeName]
		// An agent does nothing for an object that is being deleted.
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

// controlPlane goes by a label that a node can't set, and never by its mirror.
func (n *node) controlPlane() bool { return kube.IsControlPlane(n.Node) }

func (n *node) down() bool { return kube.IsDown(n.Node) }

// begun is also true for an upgrade that was forced, or whose OSUpgrade is gone.
func (n *node) begun() bool { return n.Annotations[turn.Upgrading] != "" }

func (n *node) hasTurn() bool { return n.mark != nil || n.given || n.begun() }

// reported returns what a control plane says of itself.
func (n *node) reported() v1alpha1.ControlPlaneStatus {
	if n.mirror == nil {
		return v1alpha1.ControlPlaneStatus{}
	}
	return n.mirror.Status.ControlPlane
}

// kubelet returns the Kubernetes of the node's release, or else of its kubelet.
func (n *node) kubelet() version.Version {
	if !n.version.IsZero() {
		return n.version.Kubernetes()
	}
	v, _ := version.Parse(n.Status.NodeInfo.KubeletVersion) // One that can't be read is unknown.
	return v
}

// apiServer returns the Kubernetes that a control plane serves.
func (n *node) apiServer() version.Version {
	if v, err := version.Parse(n.reported().Version); err == nil {
		return v
	}
	return n.kubelet()
}

// edit returns next, for changing it.
func (n *node) edit() *corev1.Node {
	if n.next == nil {
		n.next = n.DeepCopy()
	}
	return n.next
}

// annotate removes a key for an empty value.
func (n *node) annotate(key, value string) {
	switch {
	case n.Annotations[key] == value:
	case value == "":
		delete(n.edit().Annotations, key)
	default:
		metav1.SetMetaDataAnnotation(&n.edit().ObjectMeta, key, value)
	}
}
