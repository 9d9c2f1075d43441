// Package doctor judges what was found out about a node, and says what to do about each fault.
package doctor

import (
	"fmt"
	"io"
	"strings"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/status"
)

// Facts are all that Judge goes by. A nil Probe was not made, as the node has no such part, or not yet.
type Facts struct {
	Now, Built time.Time
	Report     status.Report
	// Rival is the MAC of another host that has the node's address.
	Rival          string
	GatewayAnswers bool
	Nameservers    []Probe
	// NTP names the server that says Offset is to be added to the clock.
	NTP          *Probe
	Offset       time.Duration
	Certificates []Certificate
	Disk         Disk
	// LastWords has the end of the log of each service that is down.
	LastWords map[string]string
	// Etcd is whether the node's own member has a quorum.
	Runtime, Etcd, API *Probe
	Members            []v1alpha1.EtcdMember
}

// Probe is one question to one server.
type Probe struct {
	Name string
	Err  error
}

// Certificate is one of the node's.
type Certificate struct {
	Name                string
	NotBefore, NotAfter time.Time
	IsCA                bool
}

// Disk is the data partition.
type Disk struct {
	Size, Free int64
	NoInodes   bool
	// Unusable says why nothing that is written there lasts.
	Unusable string
	// Largest names the folders that take the most, if room is short.
	Largest string
}

// Short reports whether the kubelet evicts pods for want of room, as it does below a tenth.
func (d Disk) Short() bool { return d.Free < d.Size/10 }

// State is how a check came out.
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

// Findings are in the order in which one fault causes the next.
type Findings []Finding

// Judge makes every check that applies to the node.
func Judge(f Facts) (all Findings) {
	for _, check := range checks {
		if found := check.judge(f); found.State != "" {
			found.Check = check.name
			all = append(all, found)
		}
	}
	return all
}

// Cause returns the first that failed, or nil.
func (all Findings) Cause() *Finding {
	for i := range all {
		if all[i].State == Fail {
			return &all[i]
		}
	}
	return nil
}

// WriteText makes one write, of rows that fit a serial console.
func (all Findings) WriteText(w io.Writer) {
	const margin, width, most = 19, 60, 12
	var out strings.Builder
	for _, found := range all {
		state := string(found.State)
		if found.State == Fail {
			state = "FAIL"
		}
		lead, rows := fmt.Sprintf("%-5s %s", state, found.Check), status.Wrap(found.Detail, width, most)
		if found.Advice != "" {
			rows = append(rows, status.Wrap("-> "+found.Advice, width, most)...)
		}
		for _, row := range rows {
			fmt.Fprintf(&out, "%-*s%s\n", margin, lead, row)
			lead = ""
		}
	}
	fmt.Fprint(w, out.String())
}
