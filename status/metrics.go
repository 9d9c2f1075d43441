package status

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Metrics is the prometheus.Collector for a node's status.
type Metrics struct {
	Report func() Report
	// Expiries returns the expiry time of each certificate, by name.
	Expiries func() map[string]time.Time
}

// Describe sends nothing, which makes this an unchecked collector: the set of metrics changes over time.
func (Metrics) Describe(chan<- *prometheus.Desc) {}

// Collect sends the metrics of a fresh report.
func (m Metrics) Collect(out chan<- prometheus.Metric) {
	emit := func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("monok8s_"+name, help, nil, labels), kind, value)
	}
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		emit(prometheus.GaugeValue, name, help, value, labels)
	}
	asNumber := map[bool]float64{true: 1}
	r := m.Report()
	gauge("node_info", "The running release.", 1,
		prometheus.Labels{"name": r.Node, "version": r.Version, "board": r.Board, "phase": string(r.Phase)})
	gauge("node_problems", "How many problems ctl status lists.", float64(len(r.Problems)), nil)
	for _, s := range r.Steps {
		step := prometheus.Labels{"step": s.Name}
		gauge("step_done", "Whether a boot step is done.", asNumber[s.State == Done], step)
		gauge("step_seconds", "How long a boot step took, or has been failing.", s.Took.Seconds(), step)
		gauge("step_attempts", "How often a boot step was tried.", float64(s.Attempts), step)
	}
	for _, s := range r.Services {
		service := prometheus.Labels{"name": s.Name}
		gauge("service_up", "Whether a service is running.", asNumber[s.Running], service)
		emit(prometheus.CounterValue, "service_restarts_total", "Restarts of a service after an unexpected exit.",
			float64(s.Restarts), service)
	}
	if r.Slot != "" {
		for slot, version := range map[string]string{"A": r.SlotA, "B": r.SlotB} {
			gauge("slot_info", "The release in a slot.", 1,
				prometheus.Labels{"slot": slot, "version": version, "running": strconv.FormatBool(slot == r.Slot)})
		}
		gauge("slot_on_trial", "Whether the running slot is yet to be committed.", asNumber[r.Trial], nil)
	}
	if r.UpgradePhase != "" {
		gauge("upgrade_info", "The upgrade under way, or how the last one ended.", 1,
			prometheus.Labels{"phase": r.UpgradePhase, "version": r.UpgradeTo})
	}
	for name, end := range m.Expiries() {
		gauge("certificate_expiry_timestamp_seconds", "When a certificate expires.", float64(end.Unix()),
			prometheus.Labels{"name": name})
	}
}
