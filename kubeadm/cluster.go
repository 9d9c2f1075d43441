// Package kubeadm forms, joins and upgrades a cluster with kubeadm, one phase at a time,
// and does for it what it expects of systemd. It also keeps the control plane's
// files and data whole: it repairs them, backs them up and restores them.
package kubeadm

import (
	"context"
	"io"
	"path/filepath"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/paths"
)

// The credentials that kubeadm writes.
const (
	AdminKubeconfig   = paths.Kubernetes + "/admin.conf"
	KubeletKubeconfig = paths.Kubernetes + "/kubelet.conf"
)

// ResolvConf is the resolver file that the kubelet hands to pods.
const ResolvConf = paths.Run + "/pod-resolv.conf"

const (
	kubeadmProgram = "/usr/bin/kubeadm"
	kubeletProgram = "/usr/bin/kubelet"

	pkiDir      = paths.Kubernetes + "/pki"
	manifestDir = paths.Kubernetes + "/manifests"
	// bootstrapKubeconfig has a worker's token, until its kubelet has a certificate.
	bootstrapKubeconfig = paths.Kubernetes + "/bootstrap-kubelet.conf"
	kubeletDir          = "/var/lib/kubelet"
	kubeletCert         = kubeletDir + "/pki/kubelet-client-current.pem"
	caCert              = pkiDir + "/ca.crt"
	etcdDir             = "/var/lib/etcd"
	etcdMember          = etcdDir + "/member"
)

// Cluster is the cluster that this node forms or joins, or has.
type Cluster struct {
	// Spec has its node name, advertise address and runtime endpoint filled in.
	Spec    v1alpha1.MonoKSConfigSpec
	Release image.Kubernetes
	// Root is where the node's file system is: "/" on the node itself.
	Root string
	// Slot names the release's slot, if it has one. Programs is where its files are, unless that is Root.
	Slot, Programs string
	// Log gets kubeadm's output, and Say what the console should have.
	Log io.Writer
	Say func(format string, args ...any)
	// StopPod stops one of StaticPods. The agent's stops the kubelet first, so the
	// caller of what may use it must start that again.
	StopPod func(ctx context.Context, name string) error

	// etcdArgs are for the one phase that writes etcd's manifest.
	etcdArgs []arg
}

func (c Cluster) path(name string) string { return filepath.Join(c.Root, name) }

// IsWorker reports whether the node has no control plane.
func (c Cluster) IsWorker() bool { return c.Spec.ClusterRole == v1alpha1.RoleWorker }

func (c Cluster) images() seed.Layout { return seed.Layout(c.path(paths.Images)) }
