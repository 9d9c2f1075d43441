//go:build linux

package backups

import (
	"crypto/sha256"
	"fmt"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/backup/repository"
	"monok8s.io/monok8s/backup/schedule"
	"monok8s.io/monok8s/internal/jsonfile"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/node/host"
)

const recordFormat = 1

// record says how the backups to one destination have gone.
type record struct {
	Format int `json:"format"`
	// Settings is a hash of the destination and the recipients. With others, the node starts anew.
	Settings string `json:"settings"`
	Series   string `json:"series,omitempty"`
	// Good is the start of the last whole backup, Sent that of the last one, and Tried the end of the last attempt.
	Good   time.Time     `json:"good,omitzero"`
	GoodID repository.ID `json:"goodID,omitempty"`
	Sent   time.Time     `json:"sent,omitzero"`
	Tried  time.Time     `json:"tried,omitzero"`
	// Failures counts the attempts in a row that have failed, and Failure is the cause of the last.
	Failures int    `json:"failures,omitempty"`
	Failure  string `json:"failure,omitempty"`
}

func readRecord(info host.Info, spec v1alpha1.BackupSpec) record {
	var r record
	settings := fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, spec.Destination, spec.Recipients)))
	if jsonfile.Read(info.Path(paths.BackupRecord), recordFormat, &r) != nil || r.Settings != settings {
		return record{Format: recordFormat, Settings: settings}
	}
	return r
}

func (r record) write(info host.Info) error {
	return jsonfile.Write(info.Path(paths.BackupRecord), r, 0o644)
}

// OwnSeries returns the series of the node's last backup, or "".
func OwnSeries(info host.Info, spec v1alpha1.BackupSpec) string { return readRecord(info, spec).Series }

var retryAfter = retry.Backoff{First: time.Minute, Max: time.Hour}

// isDue also tries again after a backup that lacks something, but only a few times before the next is due anyway.
func (r record) isDue(s schedule.Schedule, now time.Time) bool {
	const retriesWhenSent = 3
	if r.Failures > 0 && now.Sub(r.Tried).Abs() < min(retryAfter.Delay(r.Failures), s.Interval(now)) {
		return false
	}
	return s.IsDue(r.Sent, now) || r.Failures > 0 && (r.Failures <= retriesWhenSent || r.Sent.IsZero())
}
