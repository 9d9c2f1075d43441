//go:build linux

package node

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/remote"
	"monok8s.io/monok8s/status"
)

// lastWordsTime lets a command that ends the agent, or moves its listener, still give its answer.
const lastWordsTime = 3 * time.Second

func (n *node) serveRemoteControl(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	server := &remote.Server{
		Program: self, Plan: n.Plan, Memory: paths.Run + "/remote", Disk: paths.State + "/remote", Spare: 256 << 20,
		Credential: func() ([]byte, tls.Certificate, error) {
			return pki.NodeCredential("/", n.spec().ClusterKeys, n.name())
		},
	}
	server.Sweep()
	return n.listen(ctx, "spec.remoteControlAddress", n.spec().RemoteControlAddress, server, server.TLS())
}

func (n *node) serveMetrics(ctx context.Context) error {
	registry, routes := prometheus.NewRegistry(), http.NewServeMux()
	registry.MustRegister(status.Metrics{Report: n.report, Expiries: expiries}, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	return n.listen(ctx, "spec.metricsAddress", n.spec().MetricsAddress, routes, nil)
}

// listen serves at the address that a field has, in place of its last one. With none, it serves nowhere.
func (n *node) listen(ctx context.Context, field, address string, handler http.Handler, secure *tls.Config) error {
	if n.tasks.stop(field); address == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		// A scan of ports would fill the log.
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	n.tasks.start(ctx, field, func(ctx context.Context) {
		go func() { _ = server.Serve(listener) }() // It ends with Shutdown.
		<-ctx.Done()
		limited, cancel := context.WithTimeout(context.Background(), lastWordsTime)
		defer cancel()
		if server.Shutdown(limited) != nil {
			server.Close()
		}
		listener.Close()
	})
	return nil
}
