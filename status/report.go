// Package status owns what a node reports about itself, and the socket on which
// its agent serves that. None of it needs the API server.
package status

import (
	"slices"
	"time"

	"monok8s.io/monok8s/supervise"
)

// Phase is the node's state in a word.
type Phase string

// The phases.
const (
	Booting  Phase = "Booting"
	Ready    Phase = "Ready"
	Degraded Phase = "Degraded"
)

// StepState is how far a boot step has come.
type StepState string

// The states of a step.
const (
	Waiting  StepState = "Waiting"
	Running  StepState = "Running"
	Retrying StepState = "Retrying"
	Done     StepState = "Done"
)

// Step is one named part of the boot.
type Step struct {
	Name     string        `json:"name"`
	State    StepState     `json:"state"`
	Took     time.Duration `json:"tookNanoseconds"`
	Attempts int           `json:"attempts"`
	// Error is why the last attempt failed.
	Error string `json:"error,omitempty"`
}

// Network is the management link's settings in force.
type Network struct {
	Hostname    string   `json:"hostname,omitempty"`
	Iface       string   `json:"iface,omitempty"`
	Address     string   `json:"address,omitempty"`
	Gateway     string   `json:"gateway,omitempty"`
	Nameservers []string `json:"nameservers,omitempty"`
	DHCP        bool     `json:"dhcp"`
	NoCarrier   bool     `json:"noCarrier,omitempty"`
	IPv6Address string   `json:"ipv6Address,omitempty"`
	TimeServers []string `json:"timeServers,omitempty"`
}

// Report is a node's status at one instant.
type Report struct {
	Node    string `json:"node"`
	Version string `json:"version"`
	// Kubernetes is empty for a release that has none.
	Kubernetes string `json:"kubernetes,omitempty"`
	Board      string `json:"board,omitempty"`
	// Slot is the running one. It is empty under another init.
	Slot string `json:"slot,omitempty"`
	// SlotA and SlotB are the versions in the slots.
	SlotA    string            `json:"slotA,omitempty"`
	SlotB    string            `json:"slotB,omitempty"`
	Trial    bool              `json:"trial"`
	Phase    Phase             `json:"phase"`
	Network  Network           `json:"network"`
	Steps    []Step            `json:"steps,omitempty"`
	Services []supervise.State `json:"services,omitempty"`
	// Watchdog says whether one guards this boot, and if it ended the last.
	Watchdog string `json:"watchdog,omitempty"`
	// Upgrade is one line on the upgrade under way, or on how the last one ended.
	Upgrade string `json:"upgrade,omitempty"`
	// UpgradePhase and UpgradeTo are the same for a program.
	UpgradePhase string `json:"upgradePhase,omitempty"`
	UpgradeTo    string `json:"upgradeTo,omitempty"`
	// ConfigError says why the config files are not in force.
	ConfigError string `json:"configError,omitempty"`
	// TryLeft is the time until a config that is being tried is undone.
	TryLeft time.Duration `json:"tryLeftNanoseconds,omitempty"`
	// Problems has the likeliest cause of the others first.
	Problems []string `json:"problems,omitempty"`
}

// Booted reports whether the agent has done every step, as a Degraded node's may have. A report without the agent has none.
func (r Report) Booted() bool {
	return len(r.Steps) > 0 && !slices.ContainsFunc(r.Steps, func(s Step) bool { return s.State != Done })
}
