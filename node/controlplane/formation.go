//go:build linux

package controlplane

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/tasks"
)

// searchTime is how long a node looks for the other control planes before it forms a cluster.
// After a power cut they need about that long to start etcd.
const searchTime = 45 * time.Second

// Formation forms a cluster or joins one. At a later boot its steps find their work done.
type Formation struct {
	Host    *host.Host
	Cluster func() kubeadm.Cluster
	API     *kubeapi.Connection
	Kubelet *Kubelet
	Finder  Finder
	Lock    Lock
	// SettleIdentity is called when a join has learned the cluster's settings.
	SettleIdentity func(context.Context) error
	// CheckSubnets is the last check before a new cluster is formed.
	CheckSubnets func() error

	joins       atomic.Bool
	searchStart time.Time
}

// Joins reports whether the node joins its cluster, and doesn't form it. It is final once Decide has succeeded.
func (f *Formation) Joins() bool { return f.joins.Load() }

// JoinsEtcd reports whether the node joins as a control plane.
func (f *Formation) JoinsEtcd() bool { return f.Joins() && !f.Host.IsWorker() }

// Decide is the step that chooses between forming and joining. For a join it waits until the cluster takes the node.
func (f *Formation) Decide(ctx context.Context) error {
	cluster := f.Cluster()
	progress, err := cluster.Join().Progress()
	if err != nil || progress.Forms {
		return err
	}
	f.joins.Store(progress.Joins || progress.Found || !*cluster.Spec.InitControlPlane)
	if !progress.Joins {
		if err := checkVersion(cluster.Spec, cluster.Release.Version); err != nil {
			return retry.Permanent(err)
		}
	}
	if !f.Joins() {
		if err := f.search(ctx, cluster); err != nil {
			return err
		}
	}
	if !f.Joins() {
		return f.CheckSubnets()
	}
	if !progress.NeedsDiscovery {
		return nil
	}
	return f.discover(ctx, cluster)
}

// search turns to a join if the cluster exists. It fails while other control planes may still appear.
func (f *Formation) search(ctx context.Context, cluster kubeadm.Cluster) error {
	if f.searchStart.IsZero() {
		f.searchStart = time.Now()
	}
	spec := cluster.Spec
	exists, err := f.Finder.ClusterExists(ctx, spec)
	if err != nil {
		return err
	}
	if exists {
		f.Host.Detail("The cluster at %s exists, so this node joins it", spec.APIServerEndpoint)
		err := cluster.Join().MarkFound()
		f.joins.Store(err == nil)
		return err
	}
	hasOthers := spec.APIServerEndpoint != "" && (spec.VirtualIP != "" || len(otherControlPlanes(spec)) > 0)
	if hasOthers && time.Since(f.searchStart) < cluster.Timeout(searchTime) {
		return errors.New("looking for the other control planes before it forms a cluster")
	}
	return nil
}

func (f *Formation) discover(ctx context.Context, cluster kubeadm.Cluster) error {
	if err := config.CanJoin(cluster.Spec); err != nil {
		if *cluster.Spec.InitControlPlane {
			err = fmt.Errorf("spec.apiServerEndpoint: %s answers already, so no second cluster is formed; %w",
				cluster.Spec.APIServerEndpoint, err)
		}
		return retry.Permanent(err)
	}
	if err := cluster.Join().Discover(ctx); err != nil {
		return err
	}
	return f.SettleIdentity(ctx)
}

func checkVersion(spec v1alpha1.MonoKSConfigSpec, release version.Version) error {
	if spec.KubernetesVersion == "" {
		return nil
	}
	if wanted, err := version.Parse(spec.KubernetesVersion); err != nil || wanted.Kubernetes() != release {
		return fmt.Errorf(
			"spec.kubernetesVersion: the config asks for %s, and the release has %s; change or remove the field",
			spec.KubernetesVersion, release)
	}
	return nil
}

// WriteFiles is the step that writes certificates, kubeconfigs, manifests and the kubelet's settings.
func (f *Formation) WriteFiles(ctx context.Context) error {
	if err := f.Cluster().Setup().WriteFiles(ctx); err != nil {
		return err
	}
	if err := f.Kubelet.writeConfig(ctx); err != nil || f.Host.IsWorker() {
		return err
	}
	return f.API.ConnectAdmin()
}

// JoinEtcd is the step that makes a joining control plane a voting member of etcd.
func (f *Formation) JoinEtcd(ctx context.Context) error {
	return f.Cluster().Join().Etcd(ctx, f.Kubelet.Start)
}

// Finish is the step that runs those phases of kubeadm that need the API server.
func (f *Formation) Finish(ctx context.Context) error {
	if err := f.markAgainIfNeeded(ctx); err != nil {
		return err
	}
	if err := f.Cluster().Setup().Finish(ctx); err != nil {
		return errors.Join(err, f.checkToken(ctx))
	}
	// A full disk must not hold up a boot. The earlier copies stay, and the task tries again.
	if err := f.saveGoodFiles(ctx); err != nil {
		f.Host.Tasks.StartLoop(tasks.Loop{Name: "copying the control plane's files", Run: f.retrySave, Failed: err})
	}
	return f.API.ConnectOwn()
}

// markAgainIfNeeded keeps a control plane whose Node was deleted from coming back as a worker.
func (f *Formation) markAgainIfNeeded(ctx context.Context) error {
	if f.Host.IsWorker() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	// After any other error the phases fail too, if there are any to run.
	node, err := f.API.Admin().Nodes().Get(ctx, f.API.NodeName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && !kube.IsControlPlane(node) {
		return f.Cluster().Setup().MarkAgain()
	}
	return nil
}

// AllowLoadBalancers is the step that lets load balancers send traffic to a control plane that runs pods. The cluster
// may refuse that, so a task does it.
func (f *Formation) AllowLoadBalancers(context.Context) error {
	f.Host.Tasks.Start("allowing load balancers", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
		defer cancel()
		return f.Cluster().Setup().AllowLoadBalancers(ctx, f.API.Admin())
	})
	return nil
}

// checkToken says if a join is stuck because its token has expired on the way.
func (f *Formation) checkToken(ctx context.Context) error {
	join := f.Cluster().Join()
	if progress, _ := join.Progress(); !progress.Joins || !progress.NeedsDiscovery { // The caller has an error already.
		return nil
	}
	return join.Discover(ctx)
}

// saveGoodFiles leaves the files to a hand-over, which saves its own copies.
func (f *Formation) saveGoodFiles(ctx context.Context) error {
	if f.Host.Updater().HandingOver() { // It holds the lock for minutes, and the pod network must not wait for that.
		return nil
	}
	return f.Lock.Do(ctx, func() error {
		if f.Host.Updater().HandingOver() {
			return nil
		}
		return f.Cluster().Repair().SaveGoodFiles()
	})
}

// retrySave checks first that the files are still good.
func (f *Formation) retrySave(ctx context.Context) error {
	if !f.Host.IsWorker() {
		if err := f.API.ServerReady(ctx); err != nil {
			return err
		}
	}
	return f.saveGoodFiles(ctx)
}
