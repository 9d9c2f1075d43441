//go:build linux

// Package baseline holds a trial to the boot before it. The old release records what works just before the reboot, and
// the new release checks that the same works again.
package baseline

import (
	"context"
	"fmt"
	"log/slog"
	"net"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/jsonfile"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/readiness"
	"monok8s.io/monok8s/internal/workload"
	"monok8s.io/monok8s/node/containers"
	"monok8s.io/monok8s/node/host"
)

const format = 1

// Baseline is what a trial must achieve. Readers skip fields that they don't know, so it may gain some.
type Baseline struct {
	Format int `json:"format"`
	// Order is the key of the upgrade that it is for.
	Order string `json:"order"`
	Requirements

	// Workloads are those of the node. On a lone node they include pods that have not been scheduled.
	Workloads readiness.Survey `json:"workloads"`
	// Services is true if a new pod could resolve a name and reach a Service.
	Services      bool `json:"services,omitempty"`
	RemoteControl bool `json:"remoteControl,omitempty"`
	// Reached are the update servers that answered.
	Reached []string `json:"reached,omitempty"`
}

// Requirements come from whoever ordered the upgrade.
type Requirements struct {
	v1alpha1.TrialSettings
	// Source is the release's URL or file, without any secret.
	Source string `json:"source,omitempty"`
	// Progress is the node's OSUpgradeProgress, if it has one.
	Progress kube.Ref `json:"progress,omitzero"`
	// ReadyWorkloads were ready before the node was drained.
	ReadyWorkloads []string `json:"readyWorkloads,omitempty"`
}

// Node is a machine, and its ways to look at its cluster.
type Node struct {
	host.Info
	// Spec is the config in force, and Namespace its namespace.
	Spec      v1alpha1.MonoKSConfigSpec
	Namespace string
	// Own has the kubelet's credential, and Admin all rights. Own and Runtime are nil on a node without a cluster, and
	// Admin on a worker too.
	Own, Admin *kube.Client
	Runtime    containers.Client
	// Address is the node's own.
	Address string
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
}

// load returns the zero Baseline if there is none for the order, as after a release that records none.
func (n Node) load(order string) Baseline {
	var b Baseline
	if err := jsonfile.Read(n.Path(paths.Baseline), format, &b); err != nil {
		slog.Warn("what worked before the upgrade can't be read", "cause", err)
	}
	if b.Order != order {
		return Baseline{}
	}
	return b
}

func (n Node) save(b Baseline) error {
	if err := jsonfile.Write(n.Path(paths.Baseline), b, 0o600); err != nil {
		return fmt.Errorf("recording what works before the upgrade: %w", err)
	}
	return nil
}

// isAlone reports whether the node is a cluster of one.
func (n Node) isAlone() bool { return n.Admin != nil && !n.State().Journal().HasOthers() }

// pods returns the pods that the baseline covers: all on a lone node, and otherwise this node's.
func (n Node) pods(ctx context.Context) ([]corev1.Pod, error) {
	if n.isAlone() {
		return n.Admin.AllPods(ctx)
	}
	return n.Own.PodsOn(ctx, n.Spec.NodeName)
}

func (n Node) manifests() workload.Manifests {
	return workload.Manifests{Client: n.Admin, Dir: n.Path(paths.SlotManifests), Namespace: n.Namespace}
}

func (n Node) shortPods() containers.ShortPods {
	return containers.ShortPods{Info: n.Info, Spec: n.Spec, Runtime: n.Runtime}
}

func (n Node) hasRoom(ctx context.Context, pods []corev1.Pod) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	node, err := n.Own.Nodes().Get(ctx, n.Spec.NodeName, metav1.GetOptions{})
	return err == nil && containers.HasRoom(node, pods), err
}
