//go:build linux

package recovery

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/upgrade/turn"
)

// claimLasts is how long the others wait for a node that doesn't come back from its reboot, once its pods
// have had their time to stop.
const claimLasts = 20 * time.Minute

// Turn keeps a node of a cluster from rebooting at the same time as another. It doesn't ask the controller, whose
// turns begin with a drain: a node with a hung kubelet can't be drained.
type Turn struct {
	Host *host.Host
	API  *kubeapi.Connection
	// MayGoDown returns nil if etcd keeps its quorum without this node.
	MayGoDown func(context.Context) error
}

// Take returns nil if the node may reboot now. It writes its claim before it reads the others', so two nodes can't
// both find that they are alone.
func (t Turn) Take(ctx context.Context) error {
	if t.Host.Release.Kubernetes == nil || !t.Host.State().Journal().HasOthers() {
		return nil
	}
	if t.API.Own() == nil {
		if err := t.API.ConnectOwn(); err != nil { // The boot has not got that far.
			return err
		}
	}
	if err := t.othersAllow(ctx); err != nil {
		return err
	}
	claim := turn.Rebooting.Text(turn.Claim{Since: metav1.Now()})
	if err := t.API.Annotate(ctx, kube.Annotations{string(turn.Rebooting): claim}); err != nil {
		return err
	}
	if err := t.othersAllow(ctx); err != nil {
		return errors.Join(err, t.Release(ctx))
	}
	return nil
}

func (t Turn) othersAllow(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	if err := t.MayGoDown(ctx); err != nil {
		return err
	}
	nodes, err := t.API.Own().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("the cluster doesn't say whether another node is down: %w", err)
	}
	lasts := claimLasts + time.Duration(t.Host.Spec().ShutdownGracePeriodSeconds)*time.Second
	for _, node := range nodes.Items {
		_, upgrades := turn.Marked.Get(&node)
		claim, claims := turn.Rebooting.Get(&node)
		switch {
		case node.Name == t.API.NodeName():
		case upgrades:
			return fmt.Errorf("%s is being upgraded", node.Name)
		case claims && time.Since(claim.Since.Time).Abs() < lasts:
			return fmt.Errorf("%s is rebooting, or restarting its control plane", node.Name)
		}
	}
	return nil
}

// Release withdraws the node's claim, if it has one.
func (t Turn) Release(ctx context.Context) error {
	node, err := t.API.OwnNode(ctx)
	if err != nil || node.Annotations[string(turn.Rebooting)] == "" {
		return err
	}
	return t.API.Annotate(ctx, kube.Annotations{string(turn.Rebooting): ""})
}

// Booted lets the next node have its turn, once this one is back.
func (t Turn) Booted() {
	if t.Host.Release.Kubernetes != nil && t.Host.Actions.Reboots() > 0 {
		t.Host.Tasks.Start("ending the turn of the last reboot", t.Release)
	}
}
