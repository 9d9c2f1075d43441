package bootenv_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/paths"
)

const a, b = bootenv.A, bootenv.B

var (
	onA     = bootenv.State{Sequence: 7, Committed: a}
	onB     = bootenv.State{Sequence: 7, Committed: b, Memo: "v1.36.3-r1,was:A"}
	garbage = bytes.Repeat([]byte{0xff}, 4096)
)

// stored returns a copy of the boot state that holds s with a sequence number.
func stored(t *testing.T, s bootenv.State, sequence uint64) []byte {
	s.Sequence = sequence
	block, err := bootenv.Encode(s)
	require.NoError(t, err)
	return block
}

func twice(t *testing.T, s bootenv.State) [2][]byte {
	return [2][]byte{stored(t, s, s.Sequence), stored(t, s, s.Sequence)}
}

// edited returns a copy with a valid CRC over content that monok8s never writes.
func edited(block []byte, from, to string) []byte {
	out := make([]byte, len(block))
	copy(out[4:], bytes.Replace(block[4:], []byte(from), []byte(to), 1))
	binary.LittleEndian.PutUint32(out, crc32.ChecksumIEEE(out[4:]))
	return out
}

func assertBooted(t *testing.T, line string, slot bootenv.Slot, notes ...bootenv.Note) {
	t.Helper()
	assert.Subset(t, strings.Fields(line), []string{"monok8s.slot=" + string(slot), "from=" + string(slot), "panic=5"})
	assert.Equal(t, notes, bootenv.Notes(line))
}

// assertBootsAsNext boots once, and compares slot and bytes with State.Next.
func assertBootsAsNext(t *testing.T, m *machine) {
	t.Helper()
	want := m.copies(t)
	before, _ := m.layout.State().Read() // No valid copy gives the zero State.
	slot, after := before.Next()
	if after != before {
		older := 1
		if first, _ := bootenv.Decode(want[0]); first.Sequence < before.Sequence {
			older = 0
		}
		want[older] = stored(t, after, before.Sequence+1)
	}
	assertBooted(t, m.boot(t, bootenv.ScriptName), slot)
	for i, got := range m.copies(t) {
		assert.Equal(t, string(bytes.TrimRight(want[i], "\x00")), string(bytes.TrimRight(got, "\x00")), "copy %d", i)
	}
}

func TestScriptDecidesAsNextDoes(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "")
	m.flash(t, a, whole)
	m.flash(t, b, whole)
	newer := stored(t, onB.Arm(a), 9)
	broken := func(from, to string) [2][]byte { return [2][]byte{edited(newer, from, to), stored(t, onA, 7)} }
	for _, c := range []struct {
		name   string
		copies [2][]byte
		boots  int
	}{
		{"an ordinary boot", twice(t, onB), 1},
		{"a trial until its tries are gone", twice(t, onA.Arm(b)), bootenv.Tries + 1},
		{"a trial that failed", twice(t, onB.Arm(a).Fail("from-a-newer-release")), 1},
		{"the first copy is torn", [2][]byte{garbage, stored(t, onB.Arm(a), 0xf)}, 1},
		{"the second copy is torn", [2][]byte{stored(t, onB, 3), append(stored(t, onA, 4)[:512], garbage[512:]...)}, 1},
		{"a sequence number gains a digit", [2][]byte{stored(t, onA, 0xffffffff), stored(t, onB.Arm(a), 0x100000000)}, 1},
		{"both copies are lost", [2][]byte{garbage, make([]byte, 4096)}, 3},
		{"an unknown format", broken("format=1", "format=2"), 1},
		{"an unknown slot", broken("committed=B", "committed=C"), 1},
		{"the committed slot is on trial", broken("trial=A", "trial=B"), 1},
		{"too many tries", broken("tries=3", "tries=10"), 1},
		{"a number spelt otherwise", broken("sequence=9", "sequence=09"), 1},
		{"a variable is missing", broken("mks_reason", "mks_season"), 1},
		{"a foreign variable", broken("mks_committed", "mks_boot=reset\x00mks_committed"), 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			m.setCopies(t, c.copies)
			for range c.boots {
				assertBootsAsNext(t, m)
			}
		})
	}
}

func TestScriptLeavesASlotThatWontStart(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "")
	state := func(t *testing.T) bootenv.State {
		s, err := m.layout.State().Read()
		require.NoError(t, err)
		s.Sequence = onA.Sequence
		return s
	}
	m.flash(t, b, whole)
	for _, d := range []damage{halfWritten, notAKernel, noInitramfs} {
		t.Run("on trial, "+string(d), func(t *testing.T) {
			m.flash(t, a, d)
			m.setCopies(t, twice(t, onB.Arm(a)))
			assertBooted(t, m.boot(t, bootenv.ScriptName), b)
			assert.Equal(t, onB.Arm(a).Fail(bootenv.ReasonKernelLoad), state(t))
			assert.NotContains(t, m.copies(t), stored(t, onB.Arm(a), 7), "each write must take the older copy")
		})
	}
	t.Run("committed", func(t *testing.T) {
		m.setCopies(t, twice(t, onA))
		assertBooted(t, m.boot(t, bootenv.ScriptName), b, bootenv.LastResort)
		assert.Equal(t, twice(t, onA), m.copies(t))
	})
	t.Run("guessed", func(t *testing.T) {
		m.setCopies(t, [2][]byte{garbage, garbage})
		assertBooted(t, m.boot(t, bootenv.ScriptName), b)
		assert.Equal(t, bootenv.State{Sequence: 7, Committed: b, Reason: bootenv.ReasonGuessed}, state(t))
	})
	t.Run("both", func(t *testing.T) {
		m.flash(t, b, halfWritten)
		m.press(t, "run bootcmd_virtio0\n")
		assert.Contains(t, m.readUntil(t, "resetting in", "=> "), "neither slot starts")
	})
}

func TestScriptOnADiskThatTakesNoWrites(t *testing.T) {
	t.Parallel()
	text, err := bootenv.ScriptText(qemuBoard(t))
	require.NoError(t, err)
	require.Contains(t, text, "virtio write")
	drops := bootenv.ScriptImage(strings.ReplaceAll(text, "virtio write", "echo"))
	m := newMachine(t, ",readonly=on", disk.File{Name: "drops.scr", Data: drops})
	m.flash(t, a, whole)
	m.flash(t, b, whole)
	m.setCopies(t, twice(t, onB.Arm(a)))

	t.Run("the disk refuses writes", func(t *testing.T) {
		line := m.boot(t, bootenv.ScriptName)
		assertBooted(t, line, b, bootenv.Unwritable)
		assert.Regexp(t, `monok8s.disk=[0-9a-f-]{36} `, line)
	})
	t.Run("the disk drops writes", func(t *testing.T) {
		assertBooted(t, m.boot(t, "drops.scr"), b, bootenv.Unwritable)
	})
	t.Run("no state and no writes", func(t *testing.T) {
		m.setCopies(t, [2][]byte{garbage, garbage})
		assertBooted(t, m.boot(t, bootenv.ScriptName), a, bootenv.Unwritable)
	})
}

// Disks in the field keep the script that they were installed with, if only to fall back on. So a changed
// script gets a new golden file, and the old ones stay.
func TestEveryScriptEverInstalledRunsATrialOfThisRelease(t *testing.T) {
	t.Parallel()
	goldens, err := filepath.Glob("testdata/script-*.txt")
	require.NoError(t, err)
	require.Contains(t, goldens, "testdata/script-1.txt")
	var scripts []disk.File
	for _, golden := range goldens {
		text, err := os.ReadFile(golden)
		require.NoError(t, err)
		scripts = append(scripts, disk.File{Name: filepath.Base(golden), Data: bootenv.ScriptImage(string(text))})
	}
	m := newMachine(t, "", scripts...)
	m.flash(t, b, whole)
	for _, script := range scripts {
		m.setCopies(t, twice(t, onA.Arm(b)))
		assertBooted(t, m.boot(t, script.Name), b)
		state, err := m.layout.State().Read()
		require.NoError(t, err)
		assert.Equal(t, bootenv.Tries-1, state.Tries, script.Name)
	}
}

func TestScriptAndKernelArgsKeepTheirFormat(t *testing.T) {
	b := qemuBoard(t)
	b.KernelArgs = []string{"loglevel=3"} // A board's own arguments are not part of the format.
	text, err := bootenv.ScriptText(b)
	require.NoError(t, err)
	for name, got := range map[string]string{"script-1c.txt": text, "args-1.env": string(bootenv.KernelArgs(b))} {
		golden, err := os.ReadFile("testdata/" + name)
		require.NoError(t, err)
		assert.Equal(t, string(golden), got)
	}
}

func TestScriptTakesWhatTheReleaseBrings(t *testing.T) {
	t.Parallel()
	withTree := qemuBoard(t)
	withTree.DeviceTree, withTree.UBoot.DeviceTreeAddress = "board.dtb", 0x47000000
	script, err := bootenv.Script(withTree)
	require.NoError(t, err)
	text, err := bootenv.ScriptText(withTree)
	require.NoError(t, err)
	noRun := bootenv.ScriptImage(strings.ReplaceAll(text, "run mks", "missing mks"))
	m := newMachine(t, "", disk.File{Name: "tree.scr", Data: script}, disk.File{Name: "no-run.scr", Data: noRun})
	m.flash(t, b, whole)

	t.Run("only arguments", func(t *testing.T) {
		m.flashFiles(t, a, whole, disk.File{Name: paths.KernelArgs, Data: []byte("mks_args=console=x from=A\nmks_slot=B\n")})
		assertBooted(t, m.boot(t, bootenv.ScriptName), a)
	})
	t.Run("a device tree", func(t *testing.T) {
		// A header, no reserved memory, and a root node with nothing in it.
		tree, err := binary.Append(nil, binary.BigEndian,
			[]uint32{0xd00dfeed, 72, 56, 72, 40, 17, 16, 0, 0, 16, 0, 0, 0, 0, 1, 0, 2, 9})
		require.NoError(t, err)
		withTree.KernelArgs, withTree.UBoot.DeviceTreeAddress = []string{"from=A"}, 0x46000000
		m.flashFiles(t, a, whole, disk.File{Name: paths.KernelArgs, Data: bootenv.KernelArgs(withTree)},
			disk.File{Name: paths.DeviceTree, Data: tree})
		assertBooted(t, m.boot(t, "tree.scr"), a)
		assert.Contains(t, m.lastBoot, "Device Tree blob at 46000000")
		m.boot(t, "no-run.scr")
		assert.Contains(t, m.lastBoot, "Device Tree blob at 47000000", "without run, the install's address holds")
	})
}
