//go:build linux

package pid1

import (
	"errors"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/supervise"
)

// trialRecord lies among the logs of a boot that was a trial.
const trialRecord = paths.Logs + "/trial.json"

// beginLogs sets the last boot's logs aside: those of a failed trial where later boots leave them alone.
func beginLogs(record *boot.Record) error {
	state, _ := record.Disk.State().Read() // Without one, no trial is known to have failed.
	last, _ := boot.ReadFile(trialRecord)  // Nor with a damaged record.
	folder := paths.PreviousLogs
	if fellBackFrom(last, record.Slot, state) {
		folder = paths.FailedLogs
	}
	err := supervise.SetAside(paths.Logs, folder, trialRecord)
	if record.Trial {
		err = errors.Join(err, record.WriteFile(trialRecord))
	}
	return err
}

func fellBackFrom(trial *boot.Record, running bootenv.Slot, state bootenv.State) bool {
	return trial != nil && trial.Slot != running && trial.Slot == state.Trial
}
