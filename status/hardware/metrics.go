package hardware

import (
	"errors"
	"path/filepath"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/procfs"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/reserve"
	"monok8s.io/monok8s/status"
)

// Metrics is the prometheus.Collector for the machine whose file system is at Root.
type Metrics struct{ Root string }

// Describe sends nothing, which makes this an unchecked collector: the hardware decides which metrics there are.
func (Metrics) Describe(chan<- *prometheus.Desc) {}

// Collect leaves out what can't be read, so that the other metrics are still served.
func (m Metrics) Collect(metrics chan<- prometheus.Metric) {
	out := status.MetricWriter(metrics)
	space, spaceErr := SpaceOf(filepath.Join(m.Root, paths.State))
	if spaceErr == nil {
		out.Gauge("data_size_bytes", "The size of the data partition.", float64(space.Size), nil)
		out.Gauge("data_available_bytes", "The free space on the data partition.", float64(space.Free), nil)
		out.Gauge("data_inodes", "How many files the data partition can hold.", float64(space.Inodes), nil)
		out.Gauge("data_inodes_available", "How many more it can hold.", float64(space.FreeInodes), nil)
	}
	for _, disk := range Disks(m.Root) {
		device := prometheus.Labels{"device": disk.Name}
		out.Counter("disk_written_bytes_total", "What has been written to a disk.", float64(disk.Written), device)
		if disk.Wear != nil {
			out.Gauge("disk_wear_ratio", "The part of its rated life that an eMMC has used.", *disk.Wear, device)
		}
	}
	for _, t := range Temperatures(m.Root) {
		out.Gauge("temperature_celsius", "A sensor's reading.", t.Celsius,
			prometheus.Labels{"sensor": t.Sensor, "kind": t.Kind})
	}
	out.Flag("hardware_read_failed", "Whether the CPU, the memory or the data partition could not be read.",
		errors.Join(spaceErr, m.collectLoad(out)) != nil, nil)
}

func (m Metrics) collectLoad(out status.MetricWriter) error {
	proc, err := procfs.NewFS(filepath.Join(m.Root, "proc"))
	if err != nil {
		return err
	}
	stat, statErr := proc.Stat()
	memory, memoryErr := reserve.ReadMemory(m.Root)
	if err := errors.Join(statErr, memoryErr); err != nil {
		return err
	}
	cpu := stat.CPUTotal
	out.Gauge("cpus", "The number of CPUs.", float64(len(stat.CPU)), nil)
	for mode, seconds := range map[string]float64{
		"user": cpu.User + cpu.Nice, "system": cpu.System + cpu.IRQ + cpu.SoftIRQ,
		"iowait": cpu.Iowait, "steal": cpu.Steal, "idle": cpu.Idle,
	} {
		out.Counter("cpu_seconds_total", "The time of all CPUs in a mode.", seconds, prometheus.Labels{"mode": mode})
	}
	out.Gauge("memory_total_bytes", "The machine's memory.", float64(memory.Total), nil)
	out.Gauge("memory_available_bytes", "The memory that programs can still get.", float64(memory.Available), nil)
	return nil
}
