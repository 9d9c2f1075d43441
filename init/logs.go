//go:build linux

package pid1

import (
	"errors"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/supervise"
)

// trialRecord is saved with the logs of a boot that was a trial.
const trialRecord = paths.Logs + "/trial.json"

// beginLogs moves the last boot's logs aside. The logs of a failed trial go to a folder that later boots don't
// overwrite.
func beginLogs(record *boot.Record) error {
	state, _ := record.Disk.State().Read() // Without one, no trial is known to have failed.
	last, _ := boot.ReadFile(trialRecord)  // The same goes for a damaged record.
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
