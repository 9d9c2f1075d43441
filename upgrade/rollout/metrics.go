package rollout

import (
	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// metrics are updated even if nothing serves them.
type metrics struct {
	leader          prometheus.Gauge
	writes          *prometheus.CounterVec
	upgrades, nodes *prometheus.GaugeVec
}

func newMetrics() metrics {
	const prefix = "monok8s_controller_"
	return metrics{
		leader: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: prefix + "leader", Help: "1 while this controller holds the Lease.",
		}),
		writes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "writes_total", Help: "Writes to Nodes, upgrades and progress objects.",
		}, []string{"result"}),
		upgrades: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: prefix + "upgrades", Help: "OSUpgrades by phase, as the leader sees them.",
		}, []string{"phase"}),
		nodes: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: prefix + "progresses", Help: "OSUpgradeProgresses by phase, as the leader sees them.",
		}, []string{"phase"}),
	}
}

func (m metrics) wrote(err error) {
	result := "ok"
	if apierrors.IsConflict(err) {
		result = "conflict"
	} else if err != nil {
		result = "error"
	}
	m.writes.WithLabelValues(result).Inc()
}

func (m metrics) observe(f facts) {
	m.upgrades.Reset()
	m.nodes.Reset()
	for _, upgrade := range f.upgrades {
		m.upgrades.WithLabelValues(string(upgrade.Status.Phase)).Inc()
	}
	for _, progress := range f.progresses {
		m.nodes.WithLabelValues(string(progress.Status.Phase)).Inc()
	}
}
