// Package kubeadm forms, joins and upgrades a cluster by running kubeadm one phase at a time, and does the work that
// kubeadm expects of systemd. It also repairs the files that kubeadm and the kubelet leave half written.
package kubeadm

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/reserve"
	"monok8s.io/monok8s/kubeadm/backup"
	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
)

// Tools are the ways in which this package reaches anything but files.
type Tools struct {
	// Run runs kubeadm and etcdutl, and returns the standard output.
	Run     func(context.Context, command.Command) ([]byte, error)
	Etcd    etcd.Client
	Connect func(*rest.Config) (*kube.Client, error)
}

// SystemTools returns the tools that use real processes and the real network.
func SystemTools() Tools {
	return Tools{
		Run:     func(ctx context.Context, c command.Command) ([]byte, error) { return c.Run(ctx) },
		Etcd:    etcd.Network{},
		Connect: kube.New,
	}
}

// Cluster describes this node's place in its cluster. It holds no state, and its methods return the parts that do
// the work.
type Cluster struct {
	// Spec has its node name, advertise address and runtime endpoint filled in.
	Spec    v1alpha1.MonoKSConfigSpec
	Release manifest.Kubernetes
	Root    state.Root
	// Size decides what the kubelet holds back from pods.
	Size reserve.Machine
	// Slot names the release's slot, if it has one.
	Slot string
	// Programs is the folder of the release's files, if that is not Root.
	Programs string
	Tools    Tools
	// Log gets kubeadm's output.
	Log io.Writer
	// Say writes a line to the console.
	Say func(format string, args ...any)
	// StopPod stops one of state.StaticPods. The agent's version stops the kubelet first, so after any call that may
	// stop a pod, the caller must start the kubelet again.
	StopPod func(ctx context.Context, name string) error

	// triesPatch gives kubeadm the patch in Spec, even if the control plane has not worked with it yet.
	triesPatch bool
}

// IsWorker reports whether the node has no control plane.
func (c Cluster) IsWorker() bool { return c.Spec.ClusterRole == v1alpha1.RoleWorker }

// Timeout returns d, or a longer time on slow hardware.
func (c Cluster) Timeout(d time.Duration) time.Duration {
	if c.Spec.SlowHardware {
		return 5 * d
	}
	return d
}

// Setup returns the part that runs kubeadm's phases.
func (c Cluster) Setup() Setup { return Setup{c} }

// Join returns the part that finds an existing cluster and joins its etcd.
func (c Cluster) Join() Join { return Join{c} }

// Kubelet returns the part that owns the kubelet's command line and files.
func (c Cluster) Kubelet() Kubelet { return Kubelet{c} }

// Repair returns the part that puts back damaged files.
func (c Cluster) Repair() Repair { return Repair{c} }

// Upgrade returns the part that moves the control plane to another version.
func (c Cluster) Upgrade() Upgrade { return Upgrade{c} }

// API returns the source of API clients. A control plane's clients talk to its own API server.
func (c Cluster) API() pki.Clients {
	return pki.Clients{Root: c.Root, Address: c.Spec.APIServerAdvertiseAddress, Connect: c.Tools.Connect}
}

// Etcd returns the node's etcd member.
func (c Cluster) Etcd() etcd.Member {
	return etcd.Member{
		Root: c.Root, Name: c.Spec.NodeName, Address: c.Spec.APIServerAdvertiseAddress, Client: c.Tools.Etcd,
	}
}

// Backups returns the part that takes backups.
func (c Cluster) Backups() backup.Store { return backup.Store{Root: c.Root, Etcd: c.Etcd()} }

// Restore returns the part that restores a backup. Its Spec need not be complete.
func (c Cluster) Restore() backup.Restore {
	return backup.Restore{
		Root: c.Root, Release: c.Release, Endpoint: c.Spec.APIServerEndpoint, Etcd: c.Tools.Etcd,
		RunCommand: c.Tools.Run, Say: c.Say,
	}
}

// RenewCertificates renews a control plane's certificates that are due, and returns their names. Servers reload
// theirs. The controller manager and the scheduler read their kubeconfigs only once, so their pods are stopped.
func (c Cluster) RenewCertificates(ctx context.Context, now time.Time) (names []string, err error) {
	if c.IsWorker() {
		return nil, nil
	}
	renewed, err := pki.RenewDue(c.Root, now)
	for _, cert := range renewed {
		names = append(names, cert.Name())
		if pod := "kube-" + strings.TrimSuffix(cert.Name(), ".conf"); slices.Contains(state.StaticPods, pod) {
			err = errors.Join(err, c.stopPod(ctx, pod))
		}
	}
	return names, err
}

func (c Cluster) journal() state.Journal { return c.Root.Journal() }

func (c Cluster) runner() runner {
	if !c.triesPatch {
		c.Spec.KubeadmPatch = c.Root.AppliedPatch(c.Spec.KubeadmPatch)
	}
	return runner{cluster: c}
}
