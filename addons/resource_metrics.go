//go:build linux

package addons

import (
	"context"
	"sync/atomic"
	"time"

	"monok8s.io/monok8s/addons/metrics"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

// Metrics owns a control plane's server for the metrics API.
type Metrics struct {
	Host      *host.Host
	Agreement *Agreement
	Nodes     *kubeapi.Nodes
	Serve     ServeFunc

	running group
	// lastRead is the result of the latest request for figures.
	lastRead atomic.Pointer[reading]
}

type reading struct {
	at  time.Time
	err error
}

// Start is the step that starts or stops the server.
func (m *Metrics) Start(context.Context) error {
	h, on := m.Host, m.Agreement.Settings().Metrics
	if on && m.running.names != nil {
		return nil
	}
	if m.running.stop(h); !on {
		return nil
	}
	connect := func(address string) (*kube.Client, error) {
		clients := m.Agreement.Cluster().API()
		clients.Address = address
		return clients.Admin()
	}
	server := metrics.Server{
		Client: m.Agreement.client(), Nodes: m.Nodes.All, SharedKernel: h.Spec().SharedKernel,
		Report:   func(err error) { m.lastRead.Store(&reading{time.Now(), err}) },
		Kubelets: &metrics.Kubelets{Timeout: m.Agreement.Cluster().Timeout(5 * time.Second), Connect: connect},
	}
	serving := m.running.own("serving the metrics API")
	h.Tasks.Start(m.running.own("starting the metrics API"), func(ctx context.Context) error {
		secure, err := pki.ExtensionServer(h.State(), metrics.ServerName)
		if err != nil {
			return err
		}
		return m.Serve(ctx, serving, metrics.Address, server.Handler(), secure)
	})
	h.Tasks.StartLoop(tasks.Loop{
		Name: m.running.own("reading the kubelets' figures"), Run: m.check, Every: time.Minute, Retry: retry.Every(time.Minute),
		Grace: 3 * time.Minute, // A new kubelet has no certificate at first, and a node that has failed is soon marked.
	})
	return nil
}

// check forgets a failure once nobody asks for figures any more.
func (m *Metrics) check(context.Context) error {
	if last := m.lastRead.Load(); last != nil && time.Since(last.at) < 5*time.Minute {
		return faultOf(status.AreaMetrics, true, "`kubectl top` and autoscalers lack that node; run `ctl doctor` on it",
			linesOf(last.err))
	}
	return nil
}

// Status describes the service.
func (m *Metrics) Status() status.Addon {
	return status.Addon{Name: "metrics", Area: status.AreaMetrics, On: m.Agreement.Settings().Metrics}
}
