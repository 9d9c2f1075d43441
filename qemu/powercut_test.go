//go:build e2e

package qemu_test

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/testkit/powercut"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/status"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the seed of the first power cut; each further one has the next")
	cutCount  = flag.Uint64("cuts", 5, "how many power cuts")
)

// An upgrade is recorded once. Each cut then boots the disk as it could have
// been left at one point of that, with what wasn't flushed dropped or torn.
func TestBootAfterPowerCutsInAnUpgrade(t *testing.T) {
	t.Parallel()
	testPowerCuts(t, *firstSeed, *cutCount)
}

func testPowerCuts(t *testing.T, firstSeed, count uint64) {
	r := recordUpgrade(t)
	for seed := firstSeed; seed < firstSeed+count; seed++ {
		stage := r.stages[seed%uint64(len(r.stages))]
		t.Run(fmt.Sprintf("seed %d: %s", seed, stage.name), func(t *testing.T) {
			t.Parallel()
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("To repeat it: make soak-boot BOARD=%s SEED=%d CUTS=1", qemutest.Board(t).Name, seed)
				}
			})
			random := rand.New(rand.NewPCG(seed, 0))
			r.cutAndBoot(t, stage.pick(random), random)
		})
	}
}

// recording is a disk, and all that an upgrade then wrote to it.
type recording struct {
	before string
	layout disk.Layout
	log    powercut.Log
	slot   []byte // the new release
	stages []stage
	// armed is the entry after which, once flushed, the upgrade must go through.
	armed int
}

// stage is a run of the log's entries.
type stage struct {
	name     string
	from, to int
	// marks are the writes in the stage that decide its outcome.
	marks []int
}

// pick returns how many entries come before a cut. Half of the cuts follow a mark, which a uniform choice would
// seldom hit.
func (s stage) pick(random *rand.Rand) int {
	if len(s.marks) > 0 && random.IntN(2) == 0 {
		return s.marks[random.IntN(len(s.marks))] + 1
	}
	return s.from + 1 + random.IntN(s.to-s.from)
}

func recordUpgrade(t *testing.T) recording {
	vm := bootWithData(t)
	vm.PowerOff()
	r := recording{before: filepath.Join(t.TempDir(), "disk"), layout: vm.Disk()}
	copyDisk(t, vm.DiskPath(), r.before)
	logPath := vm.LogWrites()
	vm.PowerOn()
	vm.WaitForReady()
	vm.Upgrade(next, "--profile", "balanced")
	vm.WaitForBoot("B")
	vm.PowerOff()

	file, err := os.ReadFile(next.File(t))
	require.NoError(t, err)
	r.slot, err = zstd.DecodeTo(nil, file)
	require.NoError(t, err)
	r.log, err = powercut.ReadLog(logPath)
	require.NoError(t, err)
	slot, head := r.writesTo(r.layout.SlotB.Offset, r.layout.SlotB.Size), r.writesTo(r.layout.SlotB.Offset, 1)
	state, n := r.writesTo(bootenv.DiskOffset, r.layout.BootState.Size), len(r.layout.State().CopyOffsets())
	require.Len(t, state, 3*n+1, "each copy to arm, one for the loader's count, each to even that out, and each to commit")
	require.Len(t, head, 18, "the slot's first block is wiped, wiped 16 times more to time the disk, and written last")
	head = []int{head[0], head[17]}
	r.armed, r.stages = state[0], []stage{
		{"flash", slot[0], head[1], []int{head[0], slot[len(slot)-2], head[1]}},
		{"arming", head[1], state[n-1] + 2, state[:n]},
		{"the loader's count", state[n-1] + 1, state[n] + 2, state[n : n+1]},
		{"trial", state[n] + 1, state[2*n+1], state[n+1 : 2*n+1]},
		{"commit", state[2*n+1], len(r.log.Entries), state[2*n+1:]},
	}
	return r
}

// writesTo returns the numbers of the entries that start in a part of the disk.
func (r recording) writesTo(offset, size int64) (numbers []int) {
	for i, entry := range r.log.Entries {
		if entry.Size > 0 && entry.Offset >= offset && entry.Offset < offset+size {
			numbers = append(numbers, i)
		}
	}
	return numbers
}

func (r recording) cutAndBoot(t *testing.T, count int, random *rand.Rand) {
	vm := qemutest.Blank(t, first)
	copyDisk(t, r.before, vm.DiskPath())
	file, err := os.OpenFile(vm.DiskPath(), os.O_RDWR, 0)
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, r.log.Replay(file, count, r.layout.Data.Offset, random))
	t.Logf("A cut after %d of %d writes and flushes, of which %d are safe",
		count, len(r.log.Entries), r.log.Flushed(count))

	_, err = vm.Disk().State().Read()
	require.NoError(t, err, "the cut took every copy of the boot state")
	if _, err := vm.Disk().Manifest(bootenv.B); err == nil {
		slot := make([]byte, len(r.slot))
		_, err := file.ReadAt(slot, r.layout.SlotB.Offset)
		require.NoError(t, err)
		// The cut may have torn the first block itself, which verity refuses.
		require.True(t, bytes.Equal(r.slot[4096:], slot[4096:]), "slot B has a manifest, but its content is incomplete")
	}

	vm.PowerOn()
	vm.WaitForReady()
	report, state := vm.Status(), vm.BootState()
	assert.Equal(t, status.Ready, report.Phase, report.Problems)
	assert.Equal(t, "saved", vm.Shell("busybox cat /var/user-data"))
	assert.Equal(t, bootenv.State{Committed: bootenv.Slot(report.Slot), Sequence: state.Sequence, Memo: state.Memo}, state)
	if r.log.Flushed(count) > r.armed || report.Slot == "B" {
		assert.Equal(t, "v1.36.3-r1 is committed in slot B", report.Upgrade)
	} else {
		assert.Regexp(t, `to slot B was interrupted$|^v1.36.3-r1 is staged in slot B$`, report.Upgrade)
	}
}

func copyDisk(t *testing.T, from, to string) {
	t.Helper()
	_, err := command.Run(t.Context(), "cp", "--sparse=always", from, to)
	require.NoError(t, err)
}
