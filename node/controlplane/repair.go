//go:build linux

package controlplane

import (
	"context"
	"errors"
	"os"
	"path"
	"time"

	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/upgrade"
)

// undoAfter is how long an API server that is ahead of the release may stay down, while its etcd works.
const undoAfter = 2 * time.Minute

// Repair makes good what a power cut or a failed upgrade has left of the node's Kubernetes.
type Repair struct {
	Host         *host.Host
	Cluster      func() kubeadm.Cluster
	API          *kubeapi.Connection
	Runtime      Runtime
	Certificates *Certificates
	HandOver     *HandOver
	Settings     *Settings
	Lock         Lock

	etcdHealthySince time.Time
	wasDamaged       bool // at the last check of the task
}

// Files is the step that restores damaged files, and renews certificates that are due.
func (r *Repair) Files(ctx context.Context) error {
	defer r.Certificates.renew(ctx)
	cluster := r.Cluster()
	if err := cluster.Setup().ApplyCorrectedPatch(); err != nil {
		return err
	}
	if r.Host.PodsMayRun() {
		return errors.Join(cluster.Repair().Run(ctx), cluster.Kubelet().RepairClientCertificate())
	}
	if err := errors.Join(cluster.Root.RemoveTempFiles(), cluster.Repair().Run(ctx)); err != nil {
		return err
	}
	// The addresses of the last boot's pods are all free, and a power cut may have left their records empty.
	// Another init's system may have networks there that are not ours.
	if !r.Host.Hosted() {
		if err := os.RemoveAll(r.Host.Path(paths.CNIState)); err != nil {
			return err
		}
	}
	return cluster.Kubelet().Repair(r.Host.Release.Version, r.Host.Updater().Trial())
}

// Watch is the step that starts looking for files that are lost, and pods that crash, while the node runs.
func (r *Repair) Watch(context.Context) error {
	r.Host.Tasks.StartLoop(tasks.Loop{
		Name: "checking the files of Kubernetes", Run: r.check, Every: 2 * time.Minute, Retry: retry.Every(2 * time.Minute),
	})
	r.Host.Tasks.StartLoop(tasks.Loop{
		Name: "checking the control plane's pods", Run: r.checkPods, Every: time.Minute, Retry: retry.Every(10 * time.Second),
		Grace: r.Cluster().Timeout(time.Minute), Downtime: r.Host.UpgradeUnderWay,
	})
	return nil
}

func (r *Repair) checkPods(ctx context.Context) error {
	for _, pod := range state.StaticPods {
		if err := r.crash(ctx, pod); err != nil {
			return status.Fault{
				Area: status.AreaAPI, Detail: err.Error(),
				Advice: "if spec.kubeadmPatch gives it a setting that no longer works, correct that",
			}
		}
	}
	return nil
}

// crash returns an error if a pod of the control plane keeps stopping. Other work reports a runtime that fails.
func (r *Repair) crash(ctx context.Context, pod string) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	if err := r.Runtime.Client().StaticPodRuns(ctx, pod); errors.Is(err, cri.ErrCrashing) {
		return err
	}
	return nil
}

// check acts at its second look, because an admin may move a manifest away for a moment to restart its pod.
func (r *Repair) check(ctx context.Context) error {
	if r.Host.UpgradeUnderWay() {
		return nil
	}
	return r.Lock.Do(ctx, func() error {
		damaged, err := r.Cluster().Repair().Damaged()
		if len(damaged) > 0 && r.wasDamaged {
			_ = r.Host.Act(status.FileRestored, path.Base(damaged[0]), // Act reports its own failure.
				"%s was missing or damaged, so the agent starts again to restore it", damaged[0])
			r.Host.Restart("it must restore " + damaged[0])
		}
		r.wasDamaged = len(damaged) > 0
		return err
	})
}

// CheckEtcdData is the step that keeps etcd from starting on data that is missing or damaged.
func (r *Repair) CheckEtcdData(context.Context) error {
	return r.Cluster().Repair().CheckEtcdData(!r.Host.PodsMayRun())
}

// AwaitAPIServer is the step that waits for the API server. It says at once if etcd is the reason for the wait.
// After a fallback, it puts back the old control plane if the new one doesn't work.
func (r *Repair) AwaitAPIServer(ctx context.Context) error {
	notReady := r.API.ServerReady(ctx)
	if notReady == nil || r.Host.UpgradePhase() == upgrade.Upgrading { // An upgrade has its own remedies.
		return notReady
	}
	cluster := r.Cluster()
	limited, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	if err := r.crash(ctx, state.EtcdPod); err != nil {
		if r.Settings.ChangeNow(ctx) {
			return nil
		}
		return retry.Permanent(cluster.Backups().Advise(err))
	}
	if crash := r.crash(ctx, state.APIServerPod); crash != nil && !cluster.Upgrade().Ahead() {
		// An API server also stops for lack of etcd's quorum, which no setting cures.
		if _, err := cluster.Etcd().Healthy(limited); err == nil && r.Settings.ChangeNow(ctx) {
			return nil
		}
		return crash
	}
	if !cluster.Upgrade().Ahead() || r.Host.Updater().Trial() {
		return notReady
	}
	if _, err := cluster.Etcd().Healthy(limited); err != nil || r.etcdHealthySince.IsZero() {
		r.etcdHealthySince = time.Now()
	}
	if time.Since(r.etcdHealthySince) <= cluster.Timeout(undoAfter) {
		return notReady
	}
	r.Host.Detail("The API server of %s doesn't work, though etcd does", cluster.Root.ControlPlaneVersion())
	return errors.Join(notReady, r.Lock.Do(limited, func() error { return r.HandOver.undo(limited) }))
}
