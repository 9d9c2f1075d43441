package kubeadm

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"

	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
)

// phaseLists says which phases each kind of node runs. A joining node's phases have the same names as a forming
// node's, because they leave the same files.
type phaseLists struct{ cluster Cluster }

// init returns a phase that runs the phase of `kubeadm init` with the same name.
func (l phaseLists) init(name, args string, leftovers ...string) phase {
	return phase{name: name, leftovers: leftovers, work: func(ctx context.Context) error {
		return l.cluster.runner().initPhase(ctx, name+" "+args)
	}}
}

// join returns a phase that runs one of `kubeadm join`.
func (l phaseLists) join(name, args string, leftovers ...string) phase {
	return phase{name: name, leftovers: leftovers, work: func(ctx context.Context) error {
		return l.cluster.runner().joinPhase(ctx, args)
	}}
}

// kubeManifests is the pattern of all manifests but etcd's.
const kubeManifests = state.ManifestDir + "/kube-*.yaml"

// beforeKubelet returns the phases that only write files.
func (l phaseLists) beforeKubelet(record state.Record) []phase {
	switch {
	case !record.Joins:
		return l.firstControlPlane()
	case !l.cluster.IsWorker():
		return l.joiningControlPlane()
	case !record.IsDone(state.PhaseKubeletFinalize):
		return l.joiningWorker()
	}
	return nil
}

func (l phaseLists) firstControlPlane() []phase {
	c := l.cluster
	certs := func(ctx context.Context) error {
		if err := pki.WriteClusterKeys(c.Root, c.Spec.ClusterKeys); err != nil {
			return err
		}
		if err := c.runner().initPhase(ctx, "certs all"); err != nil {
			return err
		}
		if err := c.makeKeys(); err != nil || c.Spec.ClusterKeys != "" {
			return err // Other nodes have the given keys too, so those stay as they are.
		}
		return pki.BackdateCAs(c.Root)
	}
	return []phase{
		l.init(state.PhasePreflight, ""),
		{name: state.PhaseCerts, leftovers: []string{state.PKIDir}, work: certs},
		l.thenBackdate(l.init(state.PhaseKubeconfig, "all", state.Kubeconfigs)),
		// Without a random token, the same config would give the same cluster ID again, and a member of an earlier
		// cluster would take this one for its own.
		l.etcdManifest(arg{"initial-cluster-token", rand.Text()}),
		l.init(state.PhaseControlPlane, "all", kubeManifests),
		l.init(state.PhaseKubeletStart, ""),
	}
}

// thenBackdate extends the last phase that makes certificates.
func (l phaseLists) thenBackdate(p phase) phase {
	work := p.work
	p.work = func(ctx context.Context) error {
		if err := work(ctx); err != nil {
			return err
		}
		return pki.BackdateLeaves(l.cluster.Root)
	}
	return p
}

// serverCertificate makes the API server's certificate again, with the names in the config.
func (l phaseLists) serverCertificate() phase {
	return l.thenBackdate(l.init(state.PhaseCerts, "apiserver", serverCertificateFiles))
}

const serverCertificateFiles = state.PKIDir + "/apiserver.*"

func (l phaseLists) etcdManifest(args ...arg) phase {
	work := func(ctx context.Context) error {
		return runner{cluster: l.cluster, etcdArgs: args}.initPhase(ctx, "etcd local")
	}
	return phase{name: state.PhaseEtcd, leftovers: []string{state.Manifest(state.EtcdPod)}, work: work}
}

// joiningControlPlane has no phase for etcd's manifest, which Join.Etcd writes.
func (l phaseLists) joiningControlPlane() []phase {
	c, kubeadm := l.cluster, l.cluster.runner()
	certs := func(ctx context.Context) error {
		if err := pki.WriteClusterKeys(c.Root, c.Spec.ClusterKeys); err != nil {
			return err
		}
		if c.Spec.ClusterKeys == "" {
			if err := kubeadm.joinPhase(ctx, "control-plane-prepare download-certs"); err != nil {
				return fmt.Errorf("spec.controlPlaneCertKey doesn't open the keys that the cluster has on offer: %w", err)
			}
		}
		if err := kubeadm.joinPhase(ctx, "control-plane-prepare certs"); err != nil {
			return err
		}
		return c.fetchProtection(ctx)
	}
	kubeconfigs := func(ctx context.Context) error {
		if err := kubeadm.joinPhase(ctx, "control-plane-prepare kubeconfig"); err != nil {
			return err
		}
		return kubeadm.initPhase(ctx, "kubeconfig kubelet")
	}
	return []phase{
		// The preflight of `kubeadm join` would refuse a cluster that has no endpoint.
		l.init(state.PhasePreflight, ""),
		{name: state.PhaseCerts, leftovers: []string{state.PKIDir}, work: certs},
		l.thenBackdate(phase{name: state.PhaseKubeconfig, leftovers: []string{state.Kubeconfigs}, work: kubeconfigs}),
		l.join(state.PhaseControlPlane, "control-plane-prepare control-plane", kubeManifests),
		l.init(state.PhaseKubeletStart, ""),
	}
}

func (l phaseLists) joiningWorker() []phase {
	// This phase writes the token and the endpoint for the kubelet, so it runs again when either is corrected.
	kubelet := l.join(state.PhaseKubeletStart, "kubelet-start", state.CACert)
	kubelet.secret = l.cluster.Spec.BootstrapToken + l.cluster.Spec.APIServerEndpoint
	return []phase{l.join(state.PhasePreflight, "preflight"), kubelet}
}

// afterAPIServer returns the phases that need a ready API server.
func (l phaseLists) afterAPIServer(record state.Record) (phases []phase) {
	switch {
	case !record.Joins:
		if record.Identity != nil && record.Identity.Joined != nil {
			// The node once joined, and has since restored a backup. Its old token and key must not become valid again.
			l.cluster.Spec.BootstrapToken, l.cluster.Spec.ControlPlaneCertKey = "", ""
		}
		phases = l.clusterObjects(record)
	case !l.cluster.IsWorker():
		phases = []phase{l.markControlPlane(record)}
	}
	return append(phases, phase{name: state.PhaseKubeletFinalize, work: l.cluster.Kubelet().useRotatingCertificate})
}

// clusterObjects returns the phases that fill a new cluster.
func (l phaseLists) clusterObjects(record state.Record) []phase {
	spec := l.cluster.Spec
	inCluster := func(name, args string) phase {
		return phase{name: name, work: func(ctx context.Context) error {
			kubeadm := l.cluster.runner()
			kubeadm.asAgent = isInUse(record)
			return kubeadm.initPhase(ctx, name+" "+args)
		}}
	}
	token := inCluster(state.PhaseBootstrapToken, "--skip-token-print")
	token.secret = spec.BootstrapToken
	addons := "all"
	if spec.DisableKubeProxy {
		addons = "coredns" // A phase that is run alone ignores proxy.disabled.
	}
	phases := []phase{
		{name: state.PhaseEtcdStarted, work: func(ctx context.Context) error {
			return cmp.Or(l.cluster.publishKeys(ctx), etcd.DataOf(l.cluster.Root).Sync())
		}},
		inCluster(state.PhaseUploadConfig, "all"),
		l.markControlPlane(record),
		token,
		inCluster(state.PhaseAddon, addons),
	}
	if spec.ControlPlaneCertKey != "" {
		phases = append(phases, l.uploadCerts())
	}
	return phases
}

// isInUse reports whether people have had the cluster. They may have retired the shared credential, whose binding kubeadm
// would then miss or bring back.
func isInUse(record state.Record) bool {
	return record.IsDone(state.PhaseKubeletFinalize) || record.Restored
}

// markControlPlane uses kubeadm only the first time, and on a joining node only if the shared credential works. Its
// phase takes no other, and would bring back that one's binding.
func (l phaseLists) markControlPlane(record state.Record) phase {
	setup := l.cluster.Setup()
	return phase{name: state.PhaseMarkControlPlane, work: func(ctx context.Context) error {
		if isInUse(record) || record.Joins && setup.sharedCredentialIsRefused(ctx) {
			return setup.mark(ctx)
		}
		return l.cluster.runner().initPhase(ctx, state.PhaseMarkControlPlane)
	}}
}

func (l phaseLists) uploadCerts() phase {
	work := func(ctx context.Context) error {
		kubeadm := runner{cluster: l.cluster, asAgent: true}
		return kubeadm.initPhase(ctx, state.PhaseUploadCerts+" --upload-certs --skip-certificate-key-print")
	}
	return phase{name: state.PhaseUploadCerts, secret: l.cluster.Spec.ControlPlaneCertKey, work: work}
}
