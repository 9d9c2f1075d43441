package status

import (
	"slices"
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
func (m Metrics) Collect(metrics chan<- prometheus.Metric) {
	out := MetricWriter(metrics)
	r := m.Report()
	out.Gauge("node_info", "The running release.", 1,
		prometheus.Labels{"name": r.Node, "version": r.Version, "board": r.Board, "phase": string(r.Phase)})
	out.Gauge("node_problems", "How many problems ctl status lists.", float64(len(r.Problems)), nil)
	collectHealth(out, r)
	for _, s := range r.Steps {
		step := prometheus.Labels{"step": s.Name}
		out.Flag("step_done", "Whether a boot step is done.", s.State == Done, step)
		out.Gauge("step_seconds", "How long a boot step took, or has been failing.", s.Took.Seconds(), step)
		out.Gauge("step_attempts", "How often a boot step was tried.", float64(s.Attempts), step)
	}
	for _, s := range r.Services {
		service := prometheus.Labels{"name": s.Name}
		out.Flag("service_up", "Whether a service is running.", s.Running, service)
		out.Counter("service_restarts_total", "Restarts of a service after an unexpected exit.",
			float64(s.Restarts), service)
	}
	if r.Slot != "" {
		for slot, version := range map[string]string{"A": r.SlotA, "B": r.SlotB} {
			out.Gauge("slot_info", "The release in a slot.", 1,
				prometheus.Labels{"slot": slot, "version": version, "running": strconv.FormatBool(slot == r.Slot)})
		}
		out.Flag("slot_on_trial", "Whether the running slot is yet to be committed.", r.Trial, nil)
	}
	if r.Etcd != nil {
		out.Gauge("etcd_size_bytes", "The size of etcd's database.", float64(r.Etcd.Size), nil)
		out.Gauge("etcd_in_use_bytes", "The part of it that a defragmentation would keep.", float64(r.Etcd.InUse), nil)
		out.Gauge("etcd_quota_bytes", "The size at which etcd refuses writes.", float64(r.Etcd.Quota), nil)
	}
	if r.Backup != nil {
		out.Gauge("backup_last_good_timestamp_seconds", "When the last backup that lacks nothing began, or 0.",
			float64(max(r.Backup.LastGood.Unix(), 0)), nil)
		out.Gauge("backup_interval_seconds", "The time between two backups.", r.Backup.Interval.Seconds(), nil)
	}
	if r.UpgradePhase != "" {
		out.Gauge("upgrade_info", "The upgrade under way, or how the last one ended.", 1,
			prometheus.Labels{"phase": r.UpgradePhase, "version": r.UpgradeTo})
	}
	for name, end := range m.Expiries() {
		out.Gauge("certificate_expiry_timestamp_seconds", "When a certificate expires.", float64(end.Unix()),
			prometheus.Labels{"name": name})
	}
}

// collectHealth writes a value for every area, so that an alert ends when its fault does.
func collectHealth(out MetricWriter, r Report) {
	for _, area := range Areas {
		for severity, warning := range map[string]bool{"warning": true, "failure": false} {
			has := slices.ContainsFunc(r.Faults, func(f Fault) bool { return f.Area == area && f.Warning == warning })
			out.Flag("fault", "Whether ctl status lists a fault in an area.", has,
				prometheus.Labels{"area": string(area), "severity": severity})
		}
	}
	latest := map[[2]string]time.Time{}
	for _, action := range r.Actions {
		latest[[2]string{string(action.Reason), action.Subject}] = action.Time
	}
	for key, at := range latest {
		out.Gauge("action_timestamp_seconds", "When the node last took an action to stay well.", float64(at.Unix()),
			prometheus.Labels{"reason": key[0], "subject": key[1]})
	}
}

// MetricWriter sends a collector's metrics, with monok8s_ before each name.
type MetricWriter chan<- prometheus.Metric

func (w MetricWriter) write(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	w <- prometheus.MustNewConstMetric(prometheus.NewDesc("monok8s_"+name, help, nil, labels), kind, value)
}

// Gauge sends a value that can go up and down.
func (w MetricWriter) Gauge(name, help string, value float64, labels prometheus.Labels) {
	w.write(prometheus.GaugeValue, name, help, value, labels)
}

// Counter sends a value that only grows.
func (w MetricWriter) Counter(name, help string, value float64, labels prometheus.Labels) {
	w.write(prometheus.CounterValue, name, help, value, labels)
}

// Flag sends a gauge that is 1 or 0.
func (w MetricWriter) Flag(name, help string, set bool, labels prometheus.Labels) {
	w.Gauge(name, help, map[bool]float64{true: 1}[set], labels)
}
