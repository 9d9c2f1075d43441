// Package doctor checks the facts collected from a node, and gives advice for each fault.
package doctor

import (
	"fmt"
	"io"
	"strings"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/status/hardware"
)

// Facts are the input to Judge. A Probe is nil if the node doesn't run that part, or hasn't started it yet.
type Facts struct {
	Now, Built time.Time
	Report     status.Report
	// Rival is the MAC address of another host that uses the node's IP address.
	Rival          string
	GatewayAnswers bool
	// LargestPacket is set if larger packets than this don't reach the gateway.
	LargestPacket int
	Nameservers   []Probe
	// NTP is the time server that was queried. Offset is its time minus the node's.
	NTP          *Probe
	Offset       time.Duration
	Certificates []Certificate
	Disk         Disk
	Devices      hardware.Devices
	// LastWords holds the end of the log of each service that is down.
	LastWords map[string]string
	// The Etcd probe fails if the node's own member has no quorum.
	Runtime, Etcd, API *Probe
	Members            []v1alpha1.EtcdMember
	// These two are only for a control plane that has its cluster.
	KeysOnBootPartition, SecretsEncrypted bool
	// Previews say what each of the Report's Addons does to the cluster, or would do. Only a control plane has them.
	Previews []string
}

// Probe is the result of one request to one server.
type Probe struct {
	Name string
	Err  error
}

// Certificate describes one of the node's certificates.
type Certificate struct {
	Name                string
	NotBefore, NotAfter time.Time
	IsCA                bool
}

// Disk describes the data partition.
type Disk struct {
	hardware.Space
	// Unusable says why the partition can't store data, if it can't.
	Unusable string
	// Largest names the largest folders. It is set only if space is short.
	Largest string
}

// State is the result of a check.
type State string

// The states.
const (
	OK   State = "ok"
	Warn State = "warn"
	Fail State = "fail"
)

// Finding is the outcome of one check.
type Finding struct {
	Check  string `json:"check"`
	State  State  `json:"state"`
	Detail string `json:"detail"`
	Advice string `json:"advice,omitempty"`
}

// Findings are ordered so that a fault comes before the faults that it may cause.
type Findings []Finding

// Judge runs every check that applies to the node.
func Judge(f Facts) (all Findings) {
	for _, check := range checks {
		for _, found := range withFaults(check.judge(f), status.Area(check.name), f.Report.Faults) {
			found.Check = check.name
			all = append(all, found)
		}
	}
	return all
}

// withFaults returns the agent's faults in an area, and then the check's own finding unless they say as much. The
// agent has watched for longer than one check does, so it knows the cause better.
func withFaults(own Finding, area status.Area, faults []status.Fault) (found []Finding) {
	severity := map[State]int{OK: 1, Warn: 2, Fail: 3}
	worst := 0
	for _, fault := range faults {
		if fault.Area != area {
			continue
		}
		found = append(found, findingOf(fault))
		worst = max(worst, severity[findingOf(fault).State])
	}
	if severity[own.State] > worst {
		found = append(found, own)
	}
	return found
}

func findingOf(fault status.Fault) Finding {
	if fault.Warning {
		return warn(fault.Advice, "%s", fault.Detail)
	}
	return fail(fault.Advice, "%s", fault.Detail)
}

// Cause returns the first finding that failed, or nil.
func (all Findings) Cause() *Finding {
	for i := range all {
		if all[i].State == Fail {
			return &all[i]
		}
	}
	return nil
}

// WriteText writes the findings in a single write, wrapped to fit a serial console.
func (all Findings) WriteText(w io.Writer) {
	const margin, width, maxRows = 19, 60, 12
	var out strings.Builder
	for _, found := range all {
		state := string(found.State)
		if found.State == Fail {
			state = "FAIL"
		}
		lead, rows := fmt.Sprintf("%-5s %s", state, found.Check), status.Wrap(found.Detail, width, maxRows)
		if found.Advice != "" {
			rows = append(rows, status.Wrap("-> "+found.Advice, width, maxRows)...)
		}
		for _, row := range rows {
			fmt.Fprintf(&out, "%-*s%s\n", margin, lead, row)
			lead = ""
		}
	}
	fmt.Fprint(w, out.String())
}
