// Package status owns what a node reports about itself, and the socket on which
// its agent serves that. None of it needs the API server.
package status

import (
	"slices"
	"strings"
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
	// WaitingForConfig goes before any problem, because such a node may have no network but a link-local one.
	WaitingForConfig Phase = "WaitingForConfig"
)

// StepState is the progress of a boot step.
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

// Network holds the current settings of the management link.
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

// Etcd is the size of a control plane's etcd database.
type Etcd struct {
	Size  int64 `json:"sizeBytes"`
	InUse int64 `json:"inUseBytes"`
	Quota int64 `json:"quotaBytes"`
}

// Addon is one of the built-in cluster services.
type Addon struct {
	// Name is that of its field in spec.addons.
	Name string `json:"name"`
	Area Area   `json:"area"`
	On   bool   `json:"on"`
	Note string `json:"note,omitempty"`
}

// State returns "on" or "off", with the note.
func (a Addon) State() string {
	state := "off"
	if a.On {
		state = "on"
	}
	return strings.TrimSuffix(state+"; "+a.Note, "; ")
}

// The values of a Report's Watchdog that mean that a hung kernel is not reset.
const (
	NoWatchdog       = "none"
	SoftwareWatchdog = "armed, in software only"
)

// Report is a node's status at one instant.
type Report struct {
	Node    string `json:"node"`
	Version string `json:"version"`
	// Kubernetes is empty for a release that has none.
	Kubernetes string `json:"kubernetes,omitempty"`
	Board      string `json:"board,omitempty"`
	// Slot is the running slot. It is empty under another init.
	Slot string `json:"slot,omitempty"`
	// SlotA and SlotB are the versions in the slots.
	SlotA    string            `json:"slotA,omitempty"`
	SlotB    string            `json:"slotB,omitempty"`
	Trial    bool              `json:"trial"`
	Phase    Phase             `json:"phase"`
	Network  Network           `json:"network"`
	Steps    []Step            `json:"steps,omitempty"`
	Services []supervise.State `json:"services,omitempty"`
	Etcd     *Etcd             `json:"etcd,omitempty"`
	// Addons is empty until the node has read its cluster's settings.
	Addons []Addon `json:"addons,omitempty"`
	// Backup is nil if no backups leave the node.
	Backup *Backup `json:"backup,omitempty"`
	// Watchdog says whether a watchdog is active in this boot, and whether it reset the last one.
	Watchdog string `json:"watchdog,omitempty"`
	// Upgrade is one line on the upgrade under way, or on how the last one ended.
	Upgrade string `json:"upgrade,omitempty"`
	// UpgradePhase and UpgradeTo give the same information to scripts.
	UpgradePhase string `json:"upgradePhase,omitempty"`
	UpgradeTo    string `json:"upgradeTo,omitempty"`
	// Stick is one line on the latest USB stick.
	Stick    string    `json:"stick,omitempty"`
	Adoption *Adoption `json:"adoption,omitempty"`
	// ConfigError says why the config files could not be applied.
	ConfigError string `json:"configError,omitempty"`
	// TryLeft is the time until a config that is being tried is undone.
	TryLeft time.Duration `json:"tryLeftNanoseconds,omitempty"`
	// Problems are ordered so that the likeliest root cause comes first.
	Problems []string `json:"problems,omitempty"`
	// Faults are those of the problems whose cause the agent knows.
	Faults []Fault `json:"faults,omitempty"`
	// Actions are the latest, in this boot or an earlier one, with the oldest first.
	Actions []Action `json:"actions,omitempty"`
}

// PhaseOf returns the phase that follows from a report's problems and steps.
func PhaseOf(r Report) Phase {
	switch {
	case r.Adoption != nil && r.Adoption.Waiting:
		return WaitingForConfig
	case len(r.Problems) > 0:
		return Degraded
	case !r.Booted():
		return Booting
	}
	return Ready
}

// Booted reports whether every boot step is done, which may also be true of a Degraded node. It is false for a report
// made without the agent, which lists no steps.
func (r Report) Booted() bool {
	return len(r.Steps) > 0 && !slices.ContainsFunc(r.Steps, func(s Step) bool { return s.State != Done })
}
