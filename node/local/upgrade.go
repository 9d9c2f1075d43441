//go:build linux

package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/outbound"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/trial/baseline"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/upgrade"
)

// ErrHealthTimeout is in the error for a trial that is too short to pass.
var ErrHealthTimeout = errors.New("the health timeout is too short")

// TrialOptions are those of an upgrade or a rollback by hand.
type TrialOptions struct {
	// Force skips the wait for a turn.
	Force          bool
	WorkloadHealth v1alpha1.WorkloadHealth
}

// Upgrade stages a release, puts it on trial, and asks init to reboot. It leaves the last two to the agent if the
// release has another Kubernetes, or if the node is one of several and must wait for its turn.
func (n Node) Upgrade(
	ctx context.Context, order upgrade.Order, options TrialOptions, progress func(image.Progress),
) (upgrade.Attempt, error) {
	info, err := n.acceptOrder(&order)
	if err != nil {
		return upgrade.Attempt{}, err
	}
	queue, err := needsTurn(ctx, info, options.Force)
	if err != nil {
		return upgrade.Attempt{}, err
	}
	inForce, err := info.ReadConfig()
	if err != nil {
		return upgrade.Attempt{}, fmt.Errorf("the node has no config to say whose releases it takes: %w", err)
	}
	outbound.Configure(host.OutboundSettings(inForce.Spec))
	updater := info.Updater()
	if updater.Trusted, err = host.TrustedKeys(inForce.Spec); err != nil {
		return upgrade.Attempt{}, err
	}
	if err := updater.Stage(ctx, order, progress); err != nil {
		return upgrade.Attempt{}, err
	}
	return n.beginTrial(ctx, info, order, options, queue)
}

// Rollback ends the running trial, or else puts the previous release on trial. Then it asks init to reboot.
func (n Node) Rollback(ctx context.Context, order upgrade.Order, options TrialOptions) (upgrade.Attempt, error) {
	info, err := n.acceptOrder(&order)
	if err != nil {
		return upgrade.Attempt{}, err
	}
	updater := info.Updater()
	if updater.MayFallBack() {
		if updater.Fail(ctx, bootenv.ReasonCancelled, errors.New("someone ran ctl rollback")) == nil {
			return upgrade.Attempt{}, errors.New("the trial has just passed; run this again to leave its release all the same")
		}
		return reboot(info)
	}
	queue, err := needsTurn(ctx, info, options.Force)
	if err != nil {
		return upgrade.Attempt{}, err
	}
	if err := updater.StagePrevious(ctx, order); err != nil {
		return upgrade.Attempt{}, err
	}
	return n.beginTrial(ctx, info, order, options, queue)
}

// acceptOrder marks an order as one given by hand, and checks that this node can take it.
func (n Node) acceptOrder(order *upgrade.Order) (host.Info, error) {
	order.Key, order.ByHand, order.Retry.Attempts = cmp.Or(order.Key, "by-hand-"+rand.Text()), true, 1
	info, err := n.info()
	if err != nil {
		return info, err
	}
	least, why := 30*time.Second, "the boot"
	if info.Release.Kubernetes != nil {
		least, why = 3*time.Minute, "the boot and a minute of health"
	}
	if order.HealthTimeout < least {
		return info, fmt.Errorf("%w: it must be at least %s, as it includes %s", ErrHealthTimeout, least, why)
	}
	return info, upgrade.Off(info.Boot)
}

// needsTurn reports whether the upgrade must wait for the controller. A single node never waits, even if its API
// server is down.
func needsTurn(ctx context.Context, info host.Info, force bool) (bool, error) {
	if force {
		return false, nil
	}
	nodes, err := countNodes(ctx, info)
	if err != nil && info.State().Journal().HasOthers() {
		return false, fmt.Errorf(
			"the node needs a turn from its cluster, and can't reach it (%w); --force goes on without one", err)
	}
	return nodes > 1, nil
}

// countNodes stops counting at two.
func countNodes(ctx context.Context, info host.Info) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	client, err := pki.Clients{Root: info.State(), Connect: info.Tools.Connect}.Kubelet()
	if err != nil {
		return 0, err
	}
	nodes, err := client.Nodes().List(ctx, metav1.ListOptions{Limit: 2})
	if err != nil {
		return 0, err
	}
	return len(nodes.Items), nil
}

func (n Node) beginTrial(
	ctx context.Context, info host.Info, order upgrade.Order, options TrialOptions, queue bool,
) (upgrade.Attempt, error) {
	updater, requirements := info.Updater(), baseline.Requirements{Source: order.Source}
	requirements.WorkloadHealth = options.WorkloadHealth
	if err := n.baselineNode(ctx, info).Record(ctx, order.Key, &requirements); err != nil {
		return upgrade.Attempt{}, err
	}
	if queue {
		if err := updater.Queue(ctx, order); err != nil {
			return upgrade.Attempt{}, err
		}
		return updater.Attempt()
	}
	if rebootDue, err := updater.Begin(ctx, order, gatewayAnswers(ctx, info)); err != nil {
		return upgrade.Attempt{}, err
	} else if !rebootDue {
		return updater.Attempt()
	}
	return reboot(info)
}

// baselineNode leaves out whatever the node lacks, because a broken node must be able to take the release that mends it.
func (n Node) baselineNode(ctx context.Context, info host.Info) baseline.Node {
	node := baseline.Node{Info: info, Dial: n.Dial}
	if inForce, err := info.ReadConfig(); err == nil {
		node.Spec, node.Namespace = inForce.Spec, inForce.Namespace
	}
	if report, err := status.Fetch(ctx, info.Path(paths.StatusSocket)); err == nil {
		node.Address = linkOf(report.Network).Address.Addr().String()
	}
	m, err := n.member(ctx)
	if err != nil {
		return node
	}
	runtime, runtimeErr := n.ConnectRuntime(m.cluster.Spec.ContainerRuntimeEndpoint, m.cluster.Spec.NodeName)
	own, ownErr := m.cluster.API().Kubelet()
	if runtimeErr == nil && ownErr == nil {
		node.Spec, node.Own, node.Runtime = m.cluster.Spec, own, runtime
		if !m.cluster.IsWorker() {
			node.Admin, _ = m.cluster.API().Admin() // Without it, the node sees only its own pods.
		}
	}
	return node
}

func reboot(info host.Info) (upgrade.Attempt, error) {
	attempt, err := info.Updater().Attempt()
	return attempt, errors.Join(err, info.Reboot())
}

// gatewayAnswers asks the gateway that the agent reports.
func gatewayAnswers(ctx context.Context, info host.Info) bool {
	report, err := status.Fetch(ctx, info.Path(paths.StatusSocket))
	return err == nil && netcfg.GatewayAnswers(ctx, linkOf(report.Network))
}

func linkOf(network status.Network) netcfg.State {
	link := netcfg.State{Iface: network.Iface}
	link.Address, _ = netip.ParsePrefix(network.Address) // Either may be empty.
	link.Gateway, _ = netip.ParseAddr(network.Gateway)
	return link
}
