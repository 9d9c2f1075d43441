package kubeadm

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/keys"
)

// These stand in the journal beside kubeadm's phases.
const (
	// etcdStarted comes before any client can have written to the cluster.
	etcdStarted      = "etcd-started"
	kubeletFinalized = "kubelet-finalize"
)

// A phase is one of `kubeadm init`'s, unless it has its own work. Its name stands in the journal.
type phase struct {
	name string
	args string
	// leftovers are patterns of what an interrupted run may have half written.
	// kubeadm would trust those files, or fail on them.
	leftovers []string
	// secret is a setting that the phase puts in the cluster. A new one runs it again.
	secret string
	work   func(context.Context) error
}

func (p phase) journalName() string {
	if p.secret == "" {
		return p.name
	}
	return fmt.Sprintf("%s %.6x", p.name, sha256.Sum256([]byte(p.secret)))
}

var (
	preflightPhase = phase{name: "preflight"}
	etcdPhase      = phase{name: "etcd", args: "local", leftovers: []string{manifestOf(etcdPod)}}
	markPhase      = phase{name: "mark-control-plane"}
	kubeletPhase   = phase{name: "kubelet-start"}

	kubeconfigLeftovers   = []string{paths.Kubernetes + "/*.conf"}
	controlPlaneLeftovers = []string{manifestDir + "/kube-*.yaml"}
)

func (c Cluster) filePhases() []phase {
	return []phase{
		preflightPhase,
		{name: "certs", leftovers: []string{pkiDir}, work: func(ctx context.Context) error {
			if err := c.writeKeys(); err != nil {
				return err
			}
			return c.kubeadm(ctx, initInput, nil, "init", "phase", "certs", "all")
		}},
		{name: "kubeconfig", args: "all", leftovers: kubeconfigLeftovers},
		{name: etcdPhase.name, work: func(ctx context.Context) error {
			// Or the same config would give the same IDs again, and a member of an
			// earlier cluster would take this one for its own.
			c.etcdArgs = []arg{{"initial-cluster-token", rand.Text()}}
			return c.run(ctx, etcdPhase)
		}},
		{name: "control-plane", args: "all", leftovers: controlPlaneLeftovers},
		kubeletPhase,
	}
}

// writeKeys gives kubeadm the config's CAs, if it has any.
func (c Cluster) writeKeys() error {
	if c.Spec.ClusterKeys == "" {
		return nil
	}
	set, err := keys.Parse(c.Spec.ClusterKeys)
	if err != nil {
		return fmt.Errorf("spec.clusterKeys: %w", err)
	}
	files := fileSet{}
	for name, data := range set {
		files[pkiDir+"/"+name] = data
	}
	return c.putBack(files)
}

func (c Cluster) apiPhases() []phase {
	addons := phase{name: "addon", args: "all"}
	if c.Spec.DisableKubeProxy {
		addons.args = "coredns" // A phase that is run alone doesn't heed proxy.disabled.
	}
	phases := []phase{
		{name: "upload-config", args: "all"},
		markPhase,
		{name: "bootstrap-token", args: "--skip-token-print", secret: c.Spec.BootstrapToken},
		addons,
	}
	if c.Spec.ControlPlaneCertKey != "" {
		phases = append(phases, c.uploadPhase())
	}
	return phases
}

func (c Cluster) uploadPhase() phase {
	return phase{name: "upload-certs", args: "--upload-certs --skip-certificate-key-print", secret: c.Spec.ControlPlaneCertKey}
}

// UploadKeys leaves the cluster's keys in the cluster for two hours, sealed with key.
func (c Cluster) UploadKeys(ctx context.Context, key string) error {
	c.Spec.ControlPlaneCertKey, c.Slot = key, c.Slot+"-upload" // With a folder of its own, it can run beside any other phase.
	return c.run(ctx, c.uploadPhase())
}

// WriteFiles runs the phases that come before the kubelet: certificates,
// kubeconfigs and the control plane's manifests.
func (c Cluster) WriteFiles(ctx context.Context) error {
	r, err := journalAt(c.Root).Load()
	if err != nil {
		return err
	}
	if err := c.checkBlank(r); err != nil {
		return err
	}
	phases := c.filePhases()
	if r.Joins {
		phases = c.joinPhases(r)
	}
	if err := c.runPhases(ctx, phases); err != nil {
		return err
	}
	if err := c.takeAddress(ctx); err != nil {
		return fmt.Errorf("moving the node to %s: %w", c.Spec.APIServerAdvertiseAddress, err)
	}
	return c.takeEndpoint(ctx)
}

// checkBlank is needed because the phases remove what they take for their own leftovers.
func (c Cluster) checkBlank(r record) error {
	for _, sign := range []string{etcdMember, caCert, KubeletKubeconfig} {
		if _, err := os.Stat(c.path(sign)); err == nil && r.Identity == nil {
			return fmt.Errorf("%s belongs to a cluster that the journal doesn't know; no new one is formed over it", sign)
		}
	}
	return nil
}

// Finish runs the phases that need the API server, which must be ready. Last it
// points the kubelet's kubeconfig at its self-renewing certificate.
func (c Cluster) Finish(ctx context.Context) error {
	r, err := journalAt(c.Root).Load()
	if err != nil {
		return err
	}
	var phases []phase
	switch {
	case !r.Joins:
		if r.Identity != nil && r.Identity.Joined != nil {
			c.Spec.BootstrapToken, c.Spec.ControlPlaneCertKey = "", "" // A restore must not revive the node's invitation.
		}
		synced := phase{name: etcdStarted, work: func(context.Context) error { return durable.SyncTree(c.path(etcdDir)) }}
		phases = append([]phase{synced}, c.apiPhases()...)
	case !c.IsWorker():
		phases = []phase{markPhase}
	}
	if err := c.runPhases(ctx, append(phases, phase{name: kubeletFinalized, work: c.useRotatingCertificate})); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(c.discoveryFile()), c.announceAddress(ctx), c.announceEndpoint(ctx))
}

// MarkAgain has Finish give the Node a control plane's label and taint once more.
func (c Cluster) MarkAgain() error { return c.forget(markPhase.name) }

func (c Cluster) runPhases(ctx context.Context, phases []phase) error {
	for _, p := range phases {
		if err := c.once(p.journalName(), func() error { return c.run(ctx, p) }); err != nil {
			return fmt.Errorf("phase %s: %w", p.name, err)
		}
	}
	return nil
}

// once does a phase's work unless the journal has it. It syncs first and
// journals after, because kubeadm syncs nothing.
func (c Cluster) once(name string, work func() error) error {
	r, err := journalAt(c.Root).Load()
	if err != nil || slices.Contains(r.Done, name) {
		return err
	}
	start := time.Now()
	if err := work(); err != nil {
		return err
	}
	if err := c.sync(); err != nil {
		return err
	}
	slog.Info("kubeadm phase done", "phase", phaseOf(name), "took", time.Since(start).Round(time.Millisecond))
	return c.updateJournal(func(r *record) {
		r.forget(phaseOf(name)) // With an earlier secret, which may come back.
		r.Done = append(r.Done, name)
		if r.Identity == nil {
			r.Identity = identityOf(c.Spec)
		}
	})
}

func (c Cluster) run(ctx context.Context, p phase) error {
	for _, path := range c.glob(p.leftovers...) {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	if p.work != nil {
		return p.work(ctx)
	}
	return c.kubeadm(ctx, initInput, nil, append([]string{"init", "phase", p.name}, strings.Fields(p.args)...)...)
}
