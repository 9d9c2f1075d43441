// Package actions owns the record of what a node has done by itself to stay well. The record outlasts reboots and a
// full disk, so that the node can say why it restarted something, and can limit how often it does.
package actions

import (
	"slices"
	"sync"
	"time"

	"monok8s.io/monok8s/internal/journal"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/status"
)

// These limits keep the record within a journal, even if JSON escapes every character.
const maxEntries, maxMessage = 12, 180

// record is the stored format.
type record struct {
	Entries []entry `json:"entries,omitempty"`
	// Reboots counts the Rebooted actions since the node was last well for long.
	Reboots int `json:"reboots,omitempty"`
}

type entry struct {
	status.Action
	// BootID and Uptime say when, whatever the clock did.
	BootID    string        `json:"bootID"`
	Uptime    time.Duration `json:"uptimeNanoseconds"`
	Published bool          `json:"published,omitempty"`
}

// Log is the record. It is safe for concurrent use. Only the agent may write it.
type Log struct {
	file   journal.File[record]
	bootID string
	uptime func() time.Duration

	// saving orders the writes. mu is not held during one, so that a slow disk doesn't hold up the node's status.
	saving, mu sync.Mutex
	record     record
}

// Open reads the record at path. One that can't be read counts as empty, and the next change replaces it.
func Open(path, bootID string, uptime func() time.Duration) *Log {
	l := &Log{file: journal.File[record]{Path: path}, bootID: bootID, uptime: uptime}
	l.record, _ = l.file.Load()
	return l
}

// Reserve makes sure that a later Add needs no free space.
func (l *Log) Reserve() error {
	l.saving.Lock()
	defer l.saving.Unlock()
	return l.file.Reserve()
}

// update changes the record in memory even if it can't be saved.
func (l *Log) update(change func(*record)) error {
	l.saving.Lock()
	defer l.saving.Unlock()
	next := l.read()
	change(&next)
	l.mu.Lock()
	l.record = next
	l.mu.Unlock()
	return l.file.Save(next)
}

func (l *Log) read() record {
	l.mu.Lock()
	defer l.mu.Unlock()
	return record{slices.Clone(l.record.Entries), l.record.Reboots}
}

// Add records an action that is taken now.
func (l *Log) Add(reason status.Reason, subject, message string) error {
	action := status.Action{
		Time: time.Now().UTC(), Reason: reason, Subject: subject,
		Message: text.Truncate(message, maxMessage),
	}
	return l.update(func(r *record) {
		r.Entries = append(r.Entries, entry{Action: action, BootID: l.bootID, Uptime: l.uptime()})
		if len(r.Entries) > maxEntries {
			// The oldest of the same kind goes first, so that frequent restarts don't hide why the node rebooted.
			oldest := slices.IndexFunc(r.Entries[:maxEntries/2], func(e entry) bool { return e.Reason == reason })
			r.Entries = slices.Delete(r.Entries, max(oldest, 0), max(oldest, 0)+1)
		}
		if reason == status.Rebooted {
			r.Reboots++
		}
	})
}

func (l *Log) where(matches func(entry) bool) (actions []status.Action) {
	for _, e := range l.read().Entries {
		if matches(e) {
			actions = append(actions, e.Action)
		}
	}
	return actions
}

// All returns the latest actions, with the oldest first.
func (l *Log) All() []status.Action { return l.where(func(entry) bool { return true }) }

// Count returns how often an action was taken in this boot, within some time before now.
func (l *Log) Count(reason status.Reason, subject string, within time.Duration) int {
	return len(l.where(func(e entry) bool {
		return e.Reason == reason && e.Subject == subject && e.BootID == l.bootID && l.uptime()-e.Uptime < within
	}))
}

// Reboots returns the number of Rebooted actions since ForgetReboots.
func (l *Log) Reboots() int { return l.read().Reboots }

// ForgetReboots sets that number to zero.
func (l *Log) ForgetReboots() error {
	if l.Reboots() == 0 {
		return nil
	}
	return l.update(func(r *record) { r.Reboots = 0 })
}

// Unpublished returns the actions that have no event yet.
func (l *Log) Unpublished() []status.Action {
	return l.where(func(e entry) bool { return !e.Published })
}

// MarkPublished records that an action has its event.
func (l *Log) MarkPublished(action status.Action) error {
	return l.update(func(r *record) {
		for i, e := range r.Entries {
			r.Entries[i].Published = e.Published || e.Action == action
		}
	})
}
