//go:build linux

package node

import (
	"context"
	"errors"
	"os"
	"time"

	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/uptime"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/upgrade"
)

// noPodsYet is false for an agent that was started again under running pods.
func noPodsYet() bool {
	_, err := os.Stat(paths.KubeletRan)
	return err != nil
}

func (n *node) repairFiles(ctx context.Context) error {
	cluster := n.cluster.Load()
	defer n.renewCertificates(ctx)
	if err := cluster.Setup().ApplyCorrectedPatch(); err != nil {
		return err
	}
	if !noPodsYet() {
		return errors.Join(cluster.Repair().Run(ctx), cluster.Kubelet().RepairClientCertificate())
	}
	if err := errors.Join(cluster.Root.RemoveTempFiles(), cluster.Repair().Run(ctx)); err != nil {
		return err
	}
	// The addresses of the last boot's pods are all free, and a cut may have left
	// their records empty. Another init's system may have more networks than ours.
	if !n.hosted() {
		if err := os.RemoveAll(paths.CNIState); err != nil {
			return err
		}
	}
	return cluster.Kubelet().Repair(n.release.Version, n.updater.Trial())
}

func (n *node) stopPod(ctx context.Context, name string) error {
	if n.supervisor != nil { // A hand-over has none.
		n.supervisor.Stop(kubeadm.KubeletName)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	return n.containers.StopStaticPod(ctx, name)
}

func (n *node) checkEtcdData(context.Context) error {
	return n.cluster.Load().Repair().CheckEtcdData(noPodsYet())
}

// awaitAPIServer says at once if etcd is why there is none, and takes back a
// control plane that is all that a fallback has left of a failed upgrade.
func (n *node) awaitAPIServer() func(context.Context) error {
	var etcdWellSince time.Duration
	return func(ctx context.Context) error {
		cluster := n.cluster.Load()
		fault := n.apiServerReady(ctx)
		// An upgrade has its own remedies.
		if attempt, _ := n.updater.Attempt(); fault == nil || attempt.Phase == upgrade.Upgrading {
			return fault
		}
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		if err := n.containers.StaticPodRuns(ctx, "etcd"); errors.Is(err, cri.ErrCrashing) {
			return retry.Permanent(cluster.Backups().Advise(err))
		}
		if !cluster.Upgrade().Ahead() || n.updater.Trial() {
			return fault
		}
		if _, err := cluster.Etcd().Healthy(ctx); err != nil || etcdWellSince == 0 {
			etcdWellSince = uptime.Now()
		} else if uptime.Now()-etcdWellSince > n.patience(2*time.Minute) {
			n.say("      The API server of %s doesn't work, though etcd does", state.Root("/").ControlPlaneVersion())
			n.controlPlane.Lock()
			defer n.controlPlane.Unlock()
			return errors.Join(fault, n.undoUpgrade(ctx))
		}
		return fault
	}
}

// keepGoodFiles lets no full disk hold up a boot: the earlier copies stay. An
// upgrade that is under way keeps its own.
func (n *node) keepGoodFiles() {
	if attempt, _ := n.updater.Attempt(); attempt.Phase == upgrade.Upgrading {
		return
	}
	n.controlPlane.Lock()
	defer n.controlPlane.Unlock()
	if err := n.cluster.Load().Repair().SaveGoodFiles(); err != nil {
		n.say("      The control plane's files could not be copied: %s", err)
	}
}
