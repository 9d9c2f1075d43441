package supervise

import (
	"errors"
	"time"
)

const (
	// HungAfter is how long a process must be silent to count as hung.
	HungAfter = time.Minute
	// AskEvery is how often to ask a process, and how long to wait for its answer.
	AskEvery = 10 * time.Second
	// slowFactor is how many times longer a process gets while it may only be slow.
	slowFactor = 5
)

// ErrNotListening means that a process takes no connections. It may be starting, so that counts as silence only while
// it does no work.
var ErrNotListening = errors.New("it takes no connections, and does no work")

// Activity is what the kernel says about a process and the machine.
type Activity struct {
	// Work grows while the process runs or waits for pages.
	Work uint64
	// Waiting is set if one of its threads waits for a CPU or a disk.
	Waiting bool
	// MachineBusy is set if more threads want to run than there are CPUs.
	MachineBusy bool
}

// Silence measures how long a process has not answered. It tells a hung process from a slow one: time counts far less
// while the process tries to work on a machine that is overloaded. The zero value is ready to use.
type Silence struct {
	pid         int
	work        uint64
	since, last time.Time
	counted     time.Duration
}

// Answered ends the silence.
func (s *Silence) Answered() { *s = Silence{} }

// Missed records that a process did not answer a question that was asked at some time, and reports whether it is hung.
func (s *Silence) Missed(pid int, asked time.Time, now Activity) (hung bool) {
	if s.since.IsZero() || pid != s.pid {
		*s = Silence{pid: pid, work: now.Work, since: asked, last: asked}
	}
	// If the asker itself was kept waiting, that says nothing about the process.
	passed := min(time.Since(s.last), 3*AskEvery)
	if now.MachineBusy && (now.Waiting || now.Work != s.work) {
		passed /= slowFactor
	}
	s.work, s.last, s.counted = now.Work, time.Now(), s.counted+passed
	return s.counted >= HungAfter
}

// Lasted returns the real time since the first question that was not answered.
func (s *Silence) Lasted() time.Duration { return s.last.Sub(s.since).Round(time.Second) }
