package upgrade

import (
	"cmp"
	"fmt"
	"time"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/version"
)

// DefaultHealthTimeout is how long a trial has unless its order says otherwise.
const DefaultHealthTimeout = 10 * time.Minute

// Phase is how far an attempt got.
type Phase string

// The phases of an attempt. The last four are final.
const (
	Staging     Phase = "staging"
	Interrupted Phase = "interrupted"
	Staged      Phase = "staged"
	Upgrading   Phase = "upgrading"
	OnTrial     Phase = "trial"
	Committed   Phase = "committed"
	RolledBack  Phase = "rolledBack"
	Failed      Phase = "failed"
	Rejected    Phase = "rejected"
)

// Attempt is the journal's record of the latest upgrade attempt. The releases in both slots read and write it.
type Attempt struct {
	// Order is the Order's key.
	Order   string          `json:"order"`
	ByHand  bool            `json:"byHand,omitempty"`
	Phase   Phase           `json:"phase"`
	Slot    bootenv.Slot    `json:"slot"`
	Version version.Version `json:"version,omitzero"`
	// Reason is why the attempt failed. During a trial, it is the error with which the trial ended itself.
	Reason  string `json:"reason,omitempty"`
	Retries int32  `json:"retries,omitempty"`

	Fetched int64 `json:"fetched,omitempty"`
	Reused  int64 `json:"reused,omitempty"`
	Written int64 `json:"written,omitempty"`
	// Origin says which neighbour supplies the release, or why none does. It is empty if no neighbour had a part.
	Origin string `json:"origin,omitempty"`
	// Resume is where an unfinished download continues.
	Resume image.Checkpoint `json:"resume,omitzero"`

	// Queued is true while a manual upgrade waits for its turn. Reason then says what blocks the turn.
	Queued bool `json:"queued,omitempty"`

	// These fields track the upgrade of the control plane. HandOvers counts the hand-overs that were started.
	// AfterOthers is true if another control plane was upgraded first.
	AfterOthers bool `json:"follows,omitempty"`
	Prepared    bool `json:"prepared,omitempty"`
	HandOvers   int  `json:"handOvers,omitempty"`
	HandedOver  bool `json:"handedOver,omitempty"`
	// Abandoned is true if the remaining hand-overs were skipped. HandOvers is then at its limit.
	Abandoned bool `json:"abandoned,omitempty"`

	// These fields are the settings of the trial.
	ArmedInBoot     string `json:"armedInBoot,omitempty"`
	HealthSeconds   int64  `json:"healthSeconds,omitempty"`
	GatewayAnswered bool   `json:"gatewayAnswered,omitempty"`

	// FirstTrial is true during the first trial. A release that doesn't know the field drops it, and then there is no
	// second trial.
	FirstTrial bool `json:"firstTrial,omitempty"`
	// Booted is true once the agent has started during the trial.
	Booted bool `json:"booted,omitempty"`
	// FellBackInBoot is the ID of the boot after an unhealthy trial. GrantRetry clears it.
	FellBackInBoot string `json:"fellBackInBoot,omitempty"`
	// LostSource is true if the trial failed only because it couldn't reach its update server.
	LostSource bool `json:"lostSource,omitempty"`
	// RetryReason is why the release gets, or got, a second trial.
	RetryReason string `json:"excused,omitempty"`
}

// HealthTimeout returns how long the trial may take to prove healthy.
func (a Attempt) HealthTimeout() time.Duration {
	if a.HealthSeconds <= 0 {
		return DefaultHealthTimeout
	}
	return time.Duration(a.HealthSeconds) * time.Second
}

// InProgress reports whether the attempt can no longer be cancelled and has not ended yet.
func (a Attempt) InProgress() bool {
	return a.Phase == Upgrading || a.Phase == OnTrial || a.AwaitsSecondTrial()
}

// AwaitsSecondTrial reports whether this is a manual upgrade whose second trial is due.
func (a Attempt) AwaitsSecondTrial() bool {
	return a.Phase == Staged && a.ByHand && a.RetryReason != ""
}

// AwaitsTurn reports whether this is a manual upgrade that is staged and queued for its turn.
func (a Attempt) AwaitsTurn() bool { return a.Phase == Staged && a.Queued }

// AwaitsServer reports whether the download stopped because its server didn't deliver the file.
func (a Attempt) AwaitsServer() bool { return a.Phase == Interrupted && a.Reason != "" }

// OriginSuffix returns the Origin in brackets, for the end of a message, or nothing.
func (a Attempt) OriginSuffix() string {
	if a.Origin == "" {
		return ""
	}
	return " (" + a.Origin + ")"
}

// String describes the attempt in one line. It is empty if there has been no attempt.
func (a Attempt) String() string {
	name := "a release"
	if !a.Version.IsZero() {
		name = a.Version.String()
	}
	switch a.Phase {
	case "":
		return ""
	case Staging:
		return fmt.Sprintf("writing %s to slot %s%s", name, a.Slot, a.OriginSuffix())
	case Interrupted:
		if a.Reason != "" {
			return fmt.Sprintf("writing %s to slot %s was interrupted: %s", name, a.Slot, a.Reason)
		}
		return fmt.Sprintf("writing %s to slot %s was interrupted", name, a.Slot)
	case Staged:
		if a.RetryReason != "" {
			return fmt.Sprintf("%s gets a second trial in slot %s: %s", name, a.Slot, a.RetryReason)
		}
		if a.Queued {
			return fmt.Sprintf("%s is staged in slot %s, and %s", name, a.Slot, cmp.Or(a.Reason, "waits for its turn"))
		}
		return fmt.Sprintf("%s is staged in slot %s%s", name, a.Slot, a.OriginSuffix())
	case Upgrading:
		return fmt.Sprintf("moving the control plane to %s, attempt %d of %d", name, max(a.HandOvers, 1), handOverAttempts)
	case OnTrial:
		if a.Reason != "" {
			return fmt.Sprintf("the trial of %s in slot %s is over: %s", name, a.Slot, a.Reason)
		}
		return fmt.Sprintf("%s is on trial in slot %s", name, a.Slot)
	case Committed:
		return fmt.Sprintf("%s is committed in slot %s%s", name, a.Slot, a.OriginSuffix())
	case RolledBack:
		return fmt.Sprintf("%s rolled back: %s", name, a.Reason)
	case Rejected:
		return fmt.Sprintf("%s was refused: %s", name, a.Reason)
	case Failed:
		if a.Queued {
			return fmt.Sprintf("%s got no turn: %s", name, a.Reason)
		}
		if a.Abandoned {
			return fmt.Sprintf("moving the control plane to %s was given up, and undone: %s", name, a.Reason)
		}
		if a.HandOvers > 0 {
			return fmt.Sprintf("moving the control plane to %s failed %d times, and was undone: %s", name, a.HandOvers, a.Reason)
		}
		return fmt.Sprintf("staging %s failed: %s", name, a.Reason)
	}
	return fmt.Sprintf("%s: %s", name, a.Phase)
}

// ReasonOf returns the text of err, shortened to fit in the journal and in a status.
func ReasonOf(err error) string { return shorten(err.Error()) }

func shorten(message string) string {
	const limit = 1000
	text := []rune(message)
	if len(text) > limit {
		return string(text[:limit]) + "…"
	}
	return string(text)
}
