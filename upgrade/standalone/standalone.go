// Package standalone runs the upgrade controller outside a node's agent, with
// the endpoints and manifests that a Deployment needs.
package standalone

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/upgrade/rollout"
)

// Options are the controller's settings.
type Options struct{ Namespace, NodeName string }

// Run takes part in the controllers' election and serves on listener, until ctx ends.
func Run(ctx context.Context, client *kube.Client, listener net.Listener, options Options) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	server := &http.Server{Handler: routes(client, registry, options), ReadHeaderTimeout: 10 * time.Second}
	host, _ := os.Hostname() // The rest of the name is enough.
	name := host + "_" + rand.Text()[:8]
	slog.Info("controller started", "name", name, "address", listener.Addr().String())

	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, func() { _ = server.Close() })
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		return rollout.Run(ctx, client, rollout.Options{Namespace: options.Namespace, Name: name, Metrics: registry})
	})
	return group.Wait()
}

func routes(client *kube.Client, registry *prometheus.Registry, options Options) http.Handler {
	mux, started := http.NewServeMux(), time.Now()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	// A controller that waits for the Lease is ready too. Otherwise a Deployment could never replace its leader.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
		defer cancel()
		if _, err := client.Upgrades("").List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
			http.Error(w, "can't read OSUpgrades: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(struct { // The client may have gone.
			OK        bool   `json:"ok"`
			Service   string `json:"service"`
			Namespace string `json:"namespace"`
			NodeName  string `json:"nodeName"`
			UptimeSec int64  `json:"uptimeSec"`
		}{true, "monok8s-controller", options.Namespace, options.NodeName, int64(time.Since(started).Seconds())})
	})
	return mux
}

// TLS returns a config that reads the files for each connection, so that a renewed certificate needs no restart.
func TLS(certFile, keyFile string) (*tls.Config, error) {
	load := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("the certificate %s and its key %s: %w", certFile, keyFile, err)
		}
		return &pair, nil
	}
	_, err := load(nil)
	return &tls.Config{GetCertificate: load}, err
}
