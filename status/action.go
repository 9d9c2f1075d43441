package status

import "time"

// Reason names a kind of Action. It is also the reason of the action's event.
type Reason string

// The reasons.
const (
	ServiceRestarted Reason = "ServiceRestarted"
	AgentRestarted   Reason = "AgentRestarted"
	Rebooted         Reason = "Rebooted"
	NodeRestored     Reason = "NodeRestored"
	PodsRestarted    Reason = "PodsRestarted"
	DNSRestarted     Reason = "DNSRestarted"
	EtcdDefragmented Reason = "EtcdDefragmented"
	ContainerKilled  Reason = "ContainerKilled"
	RoomReleased     Reason = "RoomReleased"
	ClockWentBack    Reason = "ClockWentBack"
	FileRestored     Reason = "FileRestored"
	SettingsUndone   Reason = "SettingsUndone"
	ManifestsUndone  Reason = "ManifestsUndone"
)

// Action is something that the node has done by itself to stay well.
type Action struct {
	Time   time.Time `json:"time"`
	Reason Reason    `json:"reason"`
	// Subject is what was wrong, such as the name of a service.
	Subject string `json:"subject"`
	Message string `json:"message"`
}
