//go:build linux

// Package stick upgrades a node from a signed release on a USB stick. It finds and verifies the release, and then does
// what `ctl upgrade apply` does. It trusts nothing on a stick but the signature.
package stick

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/jsonfile"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/upgrade"
)

const (
	taskWatch, faultName = "watching for USB sticks", "the USB stick"

	pollEvery = 2 * time.Second
	// bootGrace is how long a stick waits for the boot to finish, so that the trial is held to all that works. After
	// that, it may bring the release that mends the node.
	bootGrace = 10 * time.Minute
)

// startBackoff is for an upgrade that could not begin, as when the cluster doesn't answer.
var startBackoff = retry.Backoff{First: time.Minute, Max: time.Hour}

// Disks is what Sticks needs of Linux.
type Disks interface {
	USBDisks() []Disk
	HoldsAny(usb Disk, reserved []disk.Extra) bool
	Mount(volume, dir string) (unmount func(), err error)
	Unmount(dir string)
}

// Sticks owns the mount of a stick, the copy of its release, and the list of releases that were tried.
type Sticks struct {
	Host  *host.Host
	Disks Disks
	// Upgrade stages a release, and starts its trial or queues it for a turn.
	Upgrade func(context.Context, upgrade.Order) (upgrade.Attempt, error)
	// Booted reports whether every boot step is done.
	Booted func() bool

	message atomic.Pointer[string]

	// Only the task uses the rest.
	plugged map[string]*visit // by insertion
	// settings are those that the sticks in plugged were judged by.
	settings string
	// followed is the latest attempt that was seen, and settled is set once no attempt from a stick is open.
	followed upgrade.Attempt
	settled  bool
}

// visit is one stay of a stick in its port.
type visit struct {
	// checked is set once it is known whether the disk is reserved, and done once nothing is left to do with it.
	checked, done bool
	failures      int
	// notBefore is an uptime.
	notBefore time.Duration
	fault     error
}

// Watch starts the task that looks for sticks.
func (s *Sticks) Watch() {
	if s.Host.Hosted() {
		return
	}
	// An agent may have been killed while it read a stick.
	s.Disks.Unmount(s.Host.Path(paths.StickMount))
	s.removeCopy()
	s.Host.Tasks.StartLoop(tasks.Loop{Name: taskWatch, Run: s.poll, Every: pollEvery, StartNow: true})
}

// Status returns the latest message about a stick. It stays after the stick has been pulled out.
func (s *Sticks) Status() string {
	if message := s.message.Load(); message != nil {
		return *message
	}
	return ""
}

func (s *Sticks) say(format string, args ...any) {
	message := oneLine(fmt.Sprintf(format, args...))
	if old := s.message.Swap(&message); old == nil || *old != message {
		s.Host.Say("USB stick: %s", message)
	}
}

// oneLine keeps a file's name from forging a line on the console.
func oneLine(message string) string {
	return text.Printable(strings.Join(strings.Fields(text.Truncate(message, 2000)), " "))
}

func (s *Sticks) poll(ctx context.Context) error {
	if s.Host.Config() == nil {
		return nil
	}
	if err := s.followAttempt(); err != nil {
		return err
	}
	spec, earlier := s.Host.Spec(), s.plugged
	if settings := fmt.Sprint(spec.TrustedReleaseKeys, spec.Disks); settings != s.settings {
		s.settings, earlier = settings, nil
	}
	s.plugged = map[string]*visit{}
	var sticks []Disk
	if !spec.IgnoreUSBSticks {
		sticks = s.Disks.USBDisks()
	}
	var fault error
	for _, stick := range sticks {
		v, known := earlier[stick.Insertion]
		if !known {
			v = new(visit) // It is read at the next poll, by when the kernel has found its partitions.
		} else {
			s.advance(ctx, stick, v)
		}
		s.plugged[stick.Insertion] = v
		if fault == nil {
			fault = v.fault
		}
	}
	s.Host.Tasks.Report(faultName, fault)
	return nil
}

func (s *Sticks) advance(ctx context.Context, stick Disk, v *visit) {
	if !v.checked { // Finding a disk by its label reads every disk, so it is done only once.
		v.checked, v.done = true, s.Disks.HoldsAny(stick, s.reserved())
	}
	if !v.done && s.Host.Uptime() >= v.notBefore && s.mayStart(stick) {
		s.conclude(stick, v, s.take(ctx, stick, v))
	}
}

// reserved returns the node's own disk, and those of its config.
func (s *Sticks) reserved() []disk.Extra {
	reserved := []disk.Extra{{Device: s.Host.Boot.Disk.Path}}
	for _, extra := range s.Host.Spec().Disks {
		reserved = append(reserved, disk.Extra{Device: extra.Device, Serial: extra.Serial})
	}
	return reserved
}

// followAttempt records and tells how an upgrade from a stick goes, also in the boots that follow.
func (s *Sticks) followAttempt() error {
	if s.settled {
		return nil
	}
	attempt, _ := s.Host.Updater().Attempt() // The node's status reports a journal that can't be read.
	id, fromStick := releaseOf(attempt)
	s.settled = !fromStick
	if s.settled || attempt == s.followed {
		return nil
	}
	history, err := s.history()
	if err != nil {
		return err
	}
	if next := history.with(id, attempt); !slices.Equal(next.Tried, history.Tried) {
		if err := next.write(s.Host.Path(paths.StickTrials)); err != nil {
			return err
		}
		s.say("%s", attempt)
	} else if s.followed.Order == attempt.Order && s.followed.String() != attempt.String() {
		s.say("%s", attempt)
	}
	s.followed, s.settled = attempt, attempt.Phase == upgrade.Committed
	return nil
}

func (s *Sticks) history() (trials, error) {
	history, err := readTrials(s.Host.Path(paths.StickTrials))
	if jsonfile.Unreadable(err) {
		slog.Warn("a release from a stick that has failed may get one more trial", "cause", err)
		return history, nil
	}
	return history, err
}

func (s *Sticks) mayStart(stick Disk) bool {
	if len(s.Host.Spec().TrustedReleaseKeys) == 0 || upgrade.Off(s.Host.Boot) != nil {
		return true // It will only be told why it is ignored.
	}
	updater := s.Host.Updater()
	attempt, _ := updater.Attempt() // Staging reports a journal that can't be read.
	_, fromStick := releaseOf(attempt)
	switch {
	case attempt.InProgress() || attempt.AwaitsTurn() || updater.Trial():
		if !fromStick {
			s.say("%s waits for the end of another upgrade", stick.Device)
		}
		return false
	case updater.Guessed(), !s.Booted() && s.Host.Uptime() < bootGrace:
		s.say("%s waits for the end of the boot", stick.Device)
		return false
	}
	return true
}

// take starts the upgrade to a stick's release, or returns why it doesn't.
func (s *Sticks) take(ctx context.Context, stick Disk, v *visit) *remark {
	v.done = true
	trusted, err := host.TrustedKeys(s.Host.Spec())
	if err == nil && len(trusted) == 0 {
		return &remark{text: "it is ignored, because the config has no spec.trustedReleaseKeys"}
	}
	history, historyErr := s.history()
	if err := errors.Join(err, historyErr, upgrade.Off(s.Host.Boot)); err != nil {
		return &remark{text: err.Error(), fault: true}
	}
	s.say("reading %s", stick.Device)
	defer s.removeCopy()
	looking := search{
		disks: s.Disks, running: s.Host.Release, trusted: trusted, history: history,
		mountPoint: s.Host.Path(paths.StickMount), copyPath: s.Host.Path(paths.StickCopy),
	}
	release := looking.run(ctx, stick)
	if release == nil {
		return new(looking.summary())
	}
	s.say("the node has copied %s, and upgrades to it; the stick can be pulled out", release.Version)
	return s.upgradeTo(ctx, *release, v)
}

func (s *Sticks) upgradeTo(ctx context.Context, release image.Info, v *visit) *remark {
	order := upgrade.Order{
		Key: newOrderKey(idOf(release.Manifest)), Source: s.Host.Path(paths.StickCopy), Version: release.Version,
		Checksum: release.Checksum, Profile: image.Balanced, HealthTimeout: upgrade.DefaultHealthTimeout,
	}
	if s.Host.Spec().SlowHardware {
		order.HealthTimeout *= 3
	}
	attempt, err := s.Upgrade(ctx, order)
	s.settled = false
	if err == nil {
		s.say("%s", attempt)
		return nil
	}
	// Only an attempt that the journal has as refused or failed would end the same way again.
	s.followed, _ = s.Host.Updater().Attempt()
	ended := s.followed.Phase == upgrade.Rejected || s.followed.Phase == upgrade.Failed
	if ended && s.followed.Order == order.Key {
		return &remark{text: s.followed.String(), fault: true}
	}
	v.failures++
	pause := startBackoff.Delay(v.failures)
	v.done, v.notBefore = false, s.Host.Uptime()+pause
	return &remark{text: fmt.Sprintf("the upgrade can't start, and is tried again in %s: %s", pause, err), fault: true}
}

func (s *Sticks) conclude(stick Disk, v *visit, outcome *remark) {
	v.fault = nil
	if outcome == nil || s.Host.Stopping() {
		return
	}
	s.say("%s: %s", stick.Device, outcome.text)
	if outcome.fault {
		v.fault = status.Fault{
			Area: status.AreaUpgrade, Warning: true, Detail: "the USB stick " + s.Status(),
			Advice: "pull it out, and plug it in again once that is corrected",
		}
	}
}

// removeCopy also removes what is left of a copy that a power cut has interrupted.
func (s *Sticks) removeCopy() {
	s.Host.Tasks.Report("removing the copy of a stick's release", os.RemoveAll(filepath.Dir(s.Host.Path(paths.StickCopy))))
}
