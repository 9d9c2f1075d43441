package agent

import (
	"fmt"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade"
)

// facts are what the agent knows when it looks at a progress object.
type facts struct {
	order   upgrade.Order
	refusal error // why the order can't be carried out at all
	turn    bool
	drain   string // what the node's drain waits for
	// blocker is why a turn can't be used now.
	blocker error

	slot    bootenv.Slot
	running version.Version
	trial   bool
	attempt upgrade.Attempt
	// handOver is true if the staged release would upgrade the control plane.
	handOver bool

	flashing bool
	flashed  image.Progress
	stageErr error // why the last flash didn't start
}

type action int

const (
	wait action = iota
	stage
	begin
)

// decide returns the status to write, and the action to take once that write has succeeded.
func decide(f facts, status v1alpha1.OSUpgradeProgressStatus) (v1alpha1.OSUpgradeProgressStatus, action) {
	if !f.trial {
		status.CurrentVersion = f.running.String()
	}
	a := f.attempt
	if a.Order == f.order.Key {
		status.InactivePartition, status.RetryCount = string(a.Slot), a.Retries
		status.BytesFetched, status.BytesReused, status.BytesWritten = a.Fetched, a.Reused, a.Written
	} else {
		a = upgrade.Attempt{}
	}
	act := wait
	set := func(phase v1alpha1.ProgressPhase, message string) { status.Phase, status.Message = phase, message }
	switch {
	case f.refusal != nil:
		set(v1alpha1.ProgressRejected, f.refusal.Error())
	case a.Phase == upgrade.Rejected:
		set(v1alpha1.ProgressRejected, a.String())
	case a.Phase == upgrade.Failed || a.Phase == upgrade.RolledBack:
		set(v1alpha1.ProgressFailed, a.String())
	case a.Phase == upgrade.Committed:
		set(v1alpha1.ProgressCompleted, a.String())
	case a.Phase == upgrade.OnTrial && a.Slot == f.slot:
		set(v1alpha1.ProgressVerifying, a.String())
	case a.Phase == upgrade.Upgrading:
		set(v1alpha1.ProgressUpgrading, a.String())
	case a.Phase == upgrade.Staged && f.turn && f.blocker != nil:
		set(v1alpha1.ProgressStaged, "it waits because "+f.blocker.Error())
	case a.Phase == upgrade.Staged && f.turn && f.handOver:
		set(v1alpha1.ProgressUpgrading, fmt.Sprintf("moving the control plane to %s", a.Version))
		act = begin
	case a.Phase == upgrade.OnTrial || (a.Phase == upgrade.Staged && f.turn):
		set(v1alpha1.ProgressRebooting, fmt.Sprintf("rebooting to try %s in slot %s", a.Version, a.Slot))
		act = begin
	case a.Phase == upgrade.Staged && f.drain != "":
		set(v1alpha1.ProgressDraining, f.drain)
	case a.Phase == upgrade.Staged:
		set(v1alpha1.ProgressStaged, a.String())
	case f.flashing:
		set(v1alpha1.ProgressDownloading, downloading(f.order, a, f.flashed))
		status.BytesFetched, status.BytesReused, status.BytesWritten = f.flashed.Fetched, f.flashed.Reused, f.flashed.Written
	case f.trial:
		set(v1alpha1.ProgressPending, fmt.Sprintf("waiting for the trial of %s to end", f.running))
	case f.running == f.order.Version:
		set(v1alpha1.ProgressCompleted, fmt.Sprintf("the node already runs %s", f.running))
	case f.stageErr != nil:
		set(v1alpha1.ProgressPending, "waiting: "+f.stageErr.Error())
		act = stage
	default:
		set(v1alpha1.ProgressDownloading, downloading(f.order, a, image.Progress{}))
		act = stage
	}
	status.FailureReason = ""
	if status.Phase == v1alpha1.ProgressFailed || status.Phase == v1alpha1.ProgressRejected {
		status.FailureReason = status.Message
	}
	return status, act
}

func downloading(order upgrade.Order, a upgrade.Attempt, p image.Progress) string {
	message := "downloading " + order.Version.String()
	if p.Size > 0 {
		message += fmt.Sprintf(": %d%%", 100*p.Done/p.Size)
	}
	message += a.OriginSuffix()
	if a.Reason != "" {
		message += "; the last try failed: " + a.Reason
	}
	return message
}
