//go:build linux

package node

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/outbound"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/upgrade"
)

// ErrHealthTimeout is in the error for a trial too short to pass.
var ErrHealthTimeout = errors.New("the health timeout is too short")

var (
	errNotANode  = errors.New("this machine is not a monok8s node: no agent has run in this boot")
	errNotFormed = errors.New("this node has no cluster yet; `ctl status` says how far it is")
	errWorker    = errors.New("this node is a worker; run this on a control plane")
)

// Upgrade does for a command what the upgrade agent does for the cluster: it
// stages a release, puts it on trial, and asks init to reboot. With another
// Kubernetes it leaves the last two to the agent. So it does on a node that is one
// of several, which waits for a turn unless it is forced.
func Upgrade(ctx context.Context, order upgrade.Order, force bool, progress func(image.Progress)) (upgrade.Attempt, error) {
	updater, err := updaterFor(&order)
	if err != nil {
		return upgrade.Attempt{}, err
	}
	queue, err := needsTurn(ctx, force)
	if err != nil {
		return upgrade.Attempt{}, err
	}
	// Without a config it isn't known whose releases the node takes.
	inForce, err := configInForce(updater.Boot)
	if err != nil {
		return upgrade.Attempt{}, fmt.Errorf("the node has no config to say whose releases it takes: %w", err)
	}
	outbound.Configure(outboundSettings(inForce.Spec))
	if updater.Trusted, err = trustedKeys(inForce.Spec); err == nil {
		err = updater.Stage(ctx, order, progress)
	}
	if err != nil {
		return upgrade.Attempt{}, err
	}
	return try(ctx, updater, order, queue)
}

// Rollback ends the running trial, or else puts the previous release on trial.
// Then it asks init to reboot.
func Rollback(ctx context.Context, order upgrade.Order, force bool) (upgrade.Attempt, error) {
	updater, err := updaterFor(&order)
	if err != nil {
		return upgrade.Attempt{}, err
	}
	if updater.MayFallBack() {
		if updater.Fail(ctx, bootenv.ReasonCancelled, errors.New("someone ran ctl rollback")) == nil {
			return upgrade.Attempt{}, errors.New("the trial has just passed; run this again to leave its release all the same")
		}
		return rebootWith(updater)
	}
	queue, err := needsTurn(ctx, force)
	if err != nil {
		return upgrade.Attempt{}, err
	}
	if err := updater.StagePrevious(ctx, order); err != nil {
		return upgrade.Attempt{}, err
	}
	return try(ctx, updater, order, queue)
}

// updaterFor makes order one by hand, and checks that this node can take it.
func updaterFor(order *upgrade.Order) (upgrade.Updater, error) {
	order.Key, order.ByHand, order.Retry.Attempts = "by-hand-"+rand.Text(), true, 1
	updater, err := localUpdater()
	if err != nil {
		return updater, err
	}
	least, why := 30*time.Second, "the boot"
	if updater.Boot.Manifest.Kubernetes != nil {
		least, why = 3*time.Minute, "the boot and a minute of health"
	}
	if order.HealthTimeout < least {
		return updater, fmt.Errorf("%w: it must be at least %s, as it includes %s", ErrHealthTimeout, least, why)
	}
	return updater, upgrade.Off(updater.Boot)
}

// needsTurn lets a lone node be mended without its API.
func needsTurn(ctx context.Context, force bool) (bool, error) {
	if force {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	client, err := kube.FromKubeconfig(state.KubeletKubeconfig)
	if err == nil {
		var nodes *corev1.NodeList
		if nodes, err = client.Nodes().List(ctx, metav1.ListOptions{Limit: 2}); err == nil {
			return len(nodes.Items) > 1, nil
		}
	}
	if state.Root("/").Journal().HasOthers() {
		return false, fmt.Errorf("the node needs a turn from its cluster, and can't reach it (%w); --force goes on without one", err)
	}
	return false, nil
}

func try(ctx context.Context, updater upgrade.Updater, order upgrade.Order, queue bool) (upgrade.Attempt, error) {
	if queue {
		if err := updater.Queue(ctx, order); err != nil {
			return upgrade.Attempt{}, err
		}
		return updater.Attempt()
	}
	if reboot, err := updater.Begin(ctx, order, reportedGatewayAnswers(ctx)); err != nil {
		return upgrade.Attempt{}, err
	} else if !reboot {
		return updater.Attempt()
	}
	return rebootWith(updater)
}

func rebootWith(updater upgrade.Updater) (upgrade.Attempt, error) {
	attempt, err := updater.Attempt()
	return attempt, errors.Join(err, boot.Reboot())
}

func reportedGatewayAnswers(ctx context.Context) bool {
	report, err := status.Fetch(ctx, paths.StatusSocket)
	if err != nil {
		return false
	}
	return netcfg.GatewayAnswers(ctx, reportedNetwork(report.Network))
}

func reportedNetwork(network status.Network) netcfg.State {
	state := netcfg.State{Iface: network.Iface}
	state.Address, _ = netip.ParsePrefix(network.Address)
	state.Gateway, _ = netip.ParseAddr(network.Gateway)
	return state
}

// Reset asks init to reboot, and has the next boot erase the data partition.
func Reset(ctx context.Context) error {
	updater, err := localUpdater()
	if err != nil {
		return err
	} else if updater.Boot.Slot == bootenv.NoSlot {
		return errors.New("ctl is not this machine's init, so it has no data partition to erase")
	}
	return updater.Reset(ctx, boot.Reboot)
}

// Kubeconfig returns the cluster admin's credentials.
func Kubeconfig() ([]byte, error) {
	if !isNode() {
		return nil, errNotANode
	}
	if id, _ := state.Root("/").Journal().Identity(); id != nil && id.Role == v1alpha1.RoleWorker { // Without one, the file decides.
		return nil, errWorker
	}
	kubeconfig, err := os.ReadFile(state.AdminKubeconfig)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNotFormed
	}
	return kubeconfig, err
}

func runningNode() (upgrade.Updater, error) {
	if !isNode() {
		return upgrade.Updater{}, errNotANode
	}
	return localUpdater()
}

// formedNode is the node as another process than the agent sees it.
func formedNode(ctx context.Context) (*node, error) {
	if !isNode() {
		return nil, errNotANode
	}
	n, err := newNode(ctx)
	if err != nil {
		return nil, err
	}
	formed, err := state.Root("/").Journal().Identity()
	if err != nil {
		return nil, err
	} else if formed == nil || n.release.Kubernetes == nil {
		return nil, errNotFormed
	}
	inForce, err := configInForce(n.boot)
	if err != nil {
		return nil, fmt.Errorf("the node has no config: %w", err)
	}
	n.Console = io.Discard
	n.config.Store(&config.Choice{Config: inForce})
	n.cluster.Store(n.newCluster(completeSpec(inForce.Spec, formed, netcfg.State{}, n.runtime.Endpoint)))
	return n, nil
}

func isNode() bool {
	_, err := os.Stat(paths.Run)
	return err == nil
}
