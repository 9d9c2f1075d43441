package kubeadm

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
)

// These stand in the journal beside kubeadm's phases.
const (
	// etcdStarted comes before any client can have written to the cluster.
	etcdStarted      = "etcd-started"
	kubeletFinalized = "kubelet-finalize"
)

// A phase is one of `kubeadm init`'s. Its name stands in the journal.
type phase struct {
	name string
	args string
	// leftovers are patterns of what an interrupted run may have half written.
	// kubeadm would trust those files, or fail on them.
	leftovers []string
	// secret is a setting that the phase puts in the cluster. A new one runs it again.
	secret string
}

func (p phase) journalName() string {
	if p.secret == "" {
		return p.name
	}
	return fmt.Sprintf("%s %.6x", p.name, sha256.Sum256([]byte(p.secret)))
}

var filePhases = []phase{
	{name: "preflight"},
	{name: "certs", args: "all", leftovers: []string{pkiDir}},
	{name: "kubeconfig", args: "all", leftovers: []string{paths.Kubernetes + "/*.conf"}},
	{name: "etcd", args: "local", leftovers: []string{manifestDir + "/etcd.yaml"}},
	{name: "control-plane", args: "all", leftovers: []string{manifestDir + "/kube-*.yaml"}},
	{name: "kubelet-start"},
}

func (c Cluster) apiPhases() []phase {
	phases := []phase{
		{name: "upload-config", args: "all"},
		{name: "mark-control-plane"},
		{name: "bootstrap-token", args: "--skip-token-print", secret: c.Spec.BootstrapToken},
		{name: "addon", args: "all"},
	}
	if c.Spec.ControlPlaneCertKey != "" {
		phases = append(phases, phase{name: "upload-certs", args: "--upload-certs --skip-certificate-key-print", secret: c.Spec.ControlPlaneCertKey})
	}
	return phases
}

// WriteFiles runs the phases that come before the kubelet: certificates,
// kubeconfigs and the control plane's manifests.
func (c Cluster) WriteFiles(ctx context.Context) error {
	r, err := journalAt(c.Root).Load()
	if err != nil {
		return err
	}
	// The phases remove what they take for their own leftovers.
	for _, sign := range []string{etcdMember, caCert, KubeletKubeconfig} {
		if _, err := os.Stat(c.path(sign)); err == nil && r.Identity == nil {
			return fmt.Errorf("%s belongs to a cluster that the journal doesn't know; no new one is formed over it", sign)
		}
	}
	return c.runPhases(ctx, filePhases)
}

// Finish runs the phases that need the API server, which must be ready. Last it
// points the kubelet's kubeconfig at its self-renewing certificate.
func (c Cluster) Finish(ctx context.Context) error {
	if err := c.once(etcdStarted, func() error { return durable.SyncTree(c.path(etcdDir)) }); err != nil {
		return err
	}
	if err := c.runPhases(ctx, c.apiPhases()); err != nil {
		return err
	}
	return c.once(kubeletFinalized, func() error { return c.useRotatingCertificate(ctx) })
}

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
	slog.Info("kubeadm phase done", "phase", strings.Fields(name)[0], "took", time.Since(start).Round(time.Millisecond))
	return c.updateJournal(func(r *record) {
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
	return c.kubeadm(ctx, initTemplate, nil, append([]string{"init", "phase", p.name}, strings.Fields(p.args)...)...)
}
