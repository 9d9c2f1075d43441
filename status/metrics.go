package status

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Metrics is a prometheus.Collector of a node.
type Metrics struct {
	Report func() Report
	// Expiries returns when each certificate ends, by its name.
	Expiries func() map[string]time.Time
}

// Describe leaves the metrics unchecked, as they come and go.
func (Metrics) Describe(chan<- *prometheus.Desc) {}

// Collect takes a new report.
func (m Metrics) Collect(out chan<- prometheus.Metric) {
	emit := func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("monok8s_"+name, help, nil, labels), kind, value)
	}
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		emit(prometheus.GaugeValue, name, help, value, labels)
	}
	one := map[bool]float64{true: 1}
	r := m.Report()
	gauge("node_info", "The running release.", 1, prometheus.Labels{"name": r.Node, "version": r.Version, "board": r.Board, "phase": string(r.Phase)})
	gauge("node_problems", "How many problems ctl status lists.", float64(len(r.Problems)), nil)
	for _, s := range r.Steps {
		step := prometheus.Labels{"step": s.Name}
		gauge("step_done", "Whether a boot step is done.", one[s.State == Done], step)
		gauge("step_seconds", "How long a boot step took, or has been failing.", s.Took.Seconds(), step)
		gauge("step_attempts", "How often a boot step was tried.", float64(s.Attempts), step)
	}
	for _, s := range r.Services {
		service := prometheus.Labels{"name": s.Name}
		gauge("service_up", "Whether a service runs.", one[s.Running], service)
		emit(prometheus.CounterValue, "service_restarts_total", "Starts of a service after an exit that nobody asked for.", float64(s.Restarts), service)
	}
	if r.Slot != "" {
		for slot, version := range map[string]string{"A": r.SlotA, "B": r.SlotB} {
			gauge("slot_info", "The release in a slot.", 1, prometheus.Labels{"slot": slot, "version": version, "running": strconv.FormatBool(slot == r.Slot)})
		}
		gauge("slot_on_trial", "Whether the running slot is yet to be committed.", one[r.Trial], nil)
	}
	if r.UpgradePhase != "" {
		gauge("upgrade_info", "The upgrade under way, or how the last one ended.", 1, prometheus.Labels{"phase": r.UpgradePhase, "version": r.UpgradeTo})
	}
	for name, end := range m.Expiries() {
		gauge("certificate_expiry_timestamp_seconds", "When a certificate ends.", float64(end.Unix()), prometheus.Labels{"name": name})
	}
}
