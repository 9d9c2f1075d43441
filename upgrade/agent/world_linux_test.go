package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/testkit/powercut"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade"
	"monok8s.io/monok8s/upgrade/upgradetest"
)

// flaw is how a release behaves when it is booted.
type flaw string

const (
	sound     flaw = "sound"
	wontLoad  flaw = "kernel won't load"
	panics    flaw = "kernel panics"
	hangs     flaw = "agent hangs"
	unhealthy flaw = "never healthy"
)

var flaws = []flaw{sound, wontLoad, panics, hangs, unhealthy}

// slotSize covers a release of disktest.
const slotSize = 1<<20 + 64<<10

// shipped is a release on a server.
type shipped struct {
	flaw  flaw
	order upgrade.Order
	slot  []byte
}

// world is a node whose every write passes through a rig. The test plays the
// boot script, init and the cluster; all that they call is the real code.
type world struct {
	*upgradetest.Machine
	t        *testing.T
	rig      *powercut.Rig
	releases map[version.Version]shipped
	// ordered is the cluster's standing order, and phase the last word on it.
	ordered *shipped
	phase   v1alpha1.ProgressPhase
	boots   int
	tries   int // boots of the ordered release on trial
	story   []string
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, Machine: upgradetest.Install(t, "v1.36.3"), releases: map[version.Version]shipped{}}
	w.rig = &powercut.Rig{Dir: w.Root, Random: rand.New(rand.NewPCG(seed, 0))}
	w.releases[w.Boot.Manifest.Version] = shipped{flaw: sound, slot: w.read(w.Boot.Disk.SlotA.Offset, slotSize)}
	return w
}

func (w *world) ship(revision int, f flaw) shipped {
	m := upgradetest.Manifest(fmt.Sprintf("v1.36.3-r%d", revision))
	content := make([]byte, 600<<10) // For several chunks.
	_, _ = rand.NewChaCha8([32]byte{byte(revision)}).Read(content)
	path := disktest.Release(w.t, m, disk.File{Name: "/content", Data: content})
	info, err := image.Inspect(w.t.Context(), path, nil)
	require.NoError(w.t, err)
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		http.ServeFile(rw, r, path)
	}))
	w.t.Cleanup(server.Close)
	file, err := os.ReadFile(path)
	require.NoError(w.t, err)
	slot, err := zstd.DecodeTo(nil, file)
	require.NoError(w.t, err)
	w.releases[m.Version] = shipped{f, upgrade.Order{
		Key: m.Version.String(), Source: server.URL, Checksum: info.Checksum, Version: m.Version,
		HealthTimeout: time.Minute, Retry: retry.Backoff{Attempts: 1},
	}, slot}
	return w.releases[m.Version]
}

func (w *world) order(r shipped) { w.ordered, w.phase, w.tries = &r, "", 0 }

func (w *world) read(offset int64, size int) []byte {
	file, err := os.Open(w.Boot.Disk.Path)
	require.NoError(w.t, err)
	defer file.Close()
	data := make([]byte, size)
	_, err = file.ReadAt(data, offset)
	require.NoError(w.t, err)
	return data
}

func (w *world) tell(format string, args ...any) {
	w.story = append(w.story, fmt.Sprintf(format, args...))
}

func (w *world) must(holds bool, format string, args ...any) {
	w.t.Helper()
	if !holds {
		require.FailNow(w.t, fmt.Sprintf(format, args...), "%q", w.story)
	}
}

// live runs the node until it has nothing left to do, or has made so many
// writes and syncs. It reports whether the power was cut.
func (w *world) live(calls int) (cut bool) {
	for range 40 {
		var idle bool
		if calls = w.bootScript(calls); calls > 0 {
			calls = w.powered(calls, func() { idle = w.runSlot() })
		}
		if calls == 0 {
			w.tell("power cut")
			return true
		}
		if idle {
			return false
		}
	}
	w.must(false, "the node reboots without end")
	return false
}

const noCut = math.MaxInt

func (w *world) powered(calls int, work func()) (left int) {
	left, err := w.rig.Run(calls, work)
	require.NoError(w.t, err)
	return left
}

// bootScript chooses a slot as U-Boot does, which writes only the older copy:
// the first write and sync of a Write.
func (w *world) bootScript(calls int) (left int) {
	store := w.Boot.Disk.State()
	state, _ := store.Read() // The zero state stands for none.
	for calls > 0 {
		slot, next := state.Next()
		loaded, ok := w.load(slot)
		save := func(s bootenv.State) {
			used := min(calls, 2)
			w.powered(used, func() { _ = store.Write(s) })
			state, calls = s, calls-used
		}
		if next != state {
			save(next)
		}
		if ok {
			w.boots++
			w.Boot.Slot, w.Boot.Trial, w.Boot.Manifest, w.BootID = slot, next.Trial == slot, loaded, fmt.Sprint(w.boots)
			w.tell("%s boots in %s with %+v", loaded.Version, slot, next)
			break
		}
		w.must(next.Trial == slot || next.Reason == bootenv.ReasonGuessed, "the committed slot %s won't load", slot)
		if next.Trial == slot && calls > 0 {
			save(next.Fail(bootenv.ReasonKernelLoad))
		}
	}
	return calls
}

// load also checks every byte of a slot that looks whole. Only its first block
// may be wrong, from a cut in that very write, and then verity won't open it.
func (w *world) load(slot bootenv.Slot) (manifest.Manifest, bool) {
	m, err := w.Boot.Disk.Manifest(slot)
	if err != nil {
		return m, false
	}
	r := w.releases[m.Version]
	const first = 4096
	onDisk := w.read(w.Boot.Disk.Slot(slot).Offset, len(r.slot))
	w.must(bytes.Equal(r.slot[first:], onDisk[first:]), "slot %s looks like %s, and isn't", slot, m.Version)
	return m, r.flaw != wontLoad && bytes.Equal(r.slot[:first], onDisk[:first])
}

// runSlot is one boot of Linux. It returns false for a reboot.
func (w *world) runSlot() (idle bool) {
	ctx, f := w.t.Context(), w.releases[w.Boot.Manifest.Version].flaw
	// ok ends the boot if the power has gone. With power, nothing may fail.
	ok := func(err error) bool {
		w.t.Helper()
		w.must(err == nil || w.rig.Dead(), "with the power on: %v", err)
		return !w.rig.Dead()
	}
	if w.Boot.Trial && w.Boot.Manifest.Version == w.ordered.order.Version {
		w.tries++
	}
	if f == panics {
		return false
	}
	_, limited := w.Deadline()
	w.must(f == sound || limited, "a release that can't work has no deadline")
	if f == hangs {
		_ = w.Fail(ctx, bootenv.ReasonUnhealthy, errors.New("its agent did not answer"))
		return false
	}
	if reboot, err := w.Recover(ctx); !ok(err) || reboot {
		return false
	}
	if f == unhealthy {
		if w.Trial() {
			late := upgrade.Proof{
				Healthy: func(context.Context, bool) error { return errors.New("no kubelet") }, Uptime: func() time.Duration {
					return time.Hour
				},
			}
			w.must(w.Verify(ctx, late) != nil, "an unhealthy trial passed")
		}
		return false
	}
	if w.Trial() && !ok(w.Verify(ctx, upgradetest.Healthy())) || !ok(w.Settle(ctx)) {
		return false
	}
	for {
		status, act := decide(facts{
			order: w.ordered.order, turn: true, slot: w.Boot.Slot, running: w.Boot.Manifest.Version,
			trial: w.Trial(), attempt: w.LastAttempt(),
		}, v1alpha1.OSUpgradeProgressStatus{})
		if w.phase.Final() {
			return true
		}
		switch w.phase = status.Phase; act {
		case stage:
			if !ok(w.Stage(ctx, w.ordered.order, nil)) {
				return false
			}
		case begin:
			ok(w.BeginTrial(ctx, w.ordered.order, false))
			return false
		case wait:
			w.tell("%s: %s", status.Phase, status.Message)
			return true
		}
	}
}

// checkSettled is the promise: a working slot, and the truth on record.
func (w *world) checkSettled() {
	w.t.Helper()
	state, err := w.Boot.Disk.State().Read()
	w.must(err == nil && state.Committed == w.Boot.Slot && state.Trial == bootenv.NoSlot &&
		state.Reason == bootenv.NoReason, "it ended with %+v, %v", state, err)
	w.must(w.releases[w.Boot.Manifest.Version].flaw == sound, "it ended on a broken release")
	w.load(w.Boot.Slot.Other())
	if previous, err := (upgrade.Rescuer{Boot: w.Boot}).Previous(); err == nil {
		w.must(w.releases[previous.Version].flaw == sound, "a rollback would lead to the broken %s", previous.Version)
	}
	w.must(w.phase.Final(), "the order is left %s", w.phase)
}

// snapshot returns a function that puts the node back as it is now.
func (w *world) snapshot() (restore func()) {
	layout, record := w.Boot.Disk, w.Boot
	saved := map[int64][]byte{}
	for offset, size := range map[int64]int{
		bootenv.DiskOffset: 4096, bootenv.DiskOffset + bootenv.CopyDistance: 4096,
		layout.SlotA.Offset: slotSize, layout.SlotB.Offset: slotSize,
	} {
		saved[offset] = w.read(offset, size)
	}
	journalPath := filepath.Join(w.Root, paths.Journals, "upgrade")
	journal, err := os.ReadFile(journalPath)
	require.NoError(w.t, err)
	return func() {
		for offset, data := range saved {
			w.Overwrite(offset, data)
		}
		require.NoError(w.t, os.WriteFile(journalPath, journal, 0o600))
		w.Boot, w.story = boot.Record{Disk: record.Disk}, nil
	}
}
