//go:build linux

// Package endpoints owns what the agent serves over the network: remote control and metrics.
package endpoints

import (
	"context"
	"crypto/tls"
	"crypto/x509/pkix"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/remote"
	"monok8s.io/monok8s/internal/users"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/status/hardware"
)

// Endpoints serves at the addresses that the config gives.
type Endpoints struct {
	Host   *host.Host
	Server Server
	// Plan says what a command from a workstation needs, or why it may not run.
	Plan     func(args []string) (remote.Plan, error)
	RoleOf   func(pkix.Name) (users.Role, error)
	NodeName func() string
	Report   func() status.Report
	Expiries func() map[string]time.Time
}

// ServeRemoteControl is the step that serves `ctl --node`.
func (e *Endpoints) ServeRemoteControl(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	server := &remote.Server{
		Program: self, Plan: e.Plan, RoleOf: e.RoleOf, Credential: e.Credential,
		Memory: e.Host.Path(paths.Run + "/remote"), Disk: e.Host.Path(paths.State + "/remote"), Spare: 256 << 20,
	}
	server.Sweep()
	return e.serve(ctx, "spec.remoteControlAddress", e.Host.Spec().RemoteControlAddress, server, server.TLS())
}

// Credential returns the cluster's CA, and a certificate in the node's name that it has signed.
func (e *Endpoints) Credential() (ca []byte, own tls.Certificate, err error) {
	return pki.NodeCredential(e.Host.State(), e.Host.Spec().ClusterKeys, e.NodeName())
}

// ServeMetrics is the step that serves Prometheus.
func (e *Endpoints) ServeMetrics(ctx context.Context) error {
	registry, routes := prometheus.NewRegistry(), http.NewServeMux()
	registry.MustRegister(
		status.Metrics{Report: e.Report, Expiries: e.Expiries},
		hardware.Metrics{Root: e.Host.Root},
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	return e.serve(ctx, "spec.metricsAddress", e.Host.Spec().MetricsAddress, routes, nil)
}

func (e *Endpoints) serve(ctx context.Context, field, address string, handler http.Handler, secure *tls.Config) error {
	if err := e.Server.ServeTLS(ctx, field, address, handler, secure); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}
