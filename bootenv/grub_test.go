package bootenv_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/internal/command"
)

// grubStart runs the installed script in GRUB's emulator, which has real file systems and environment blocks, but
// can't start a kernel. The boot tier does that.
const grubStart = `
for module in regexp test echo probe loadenv configfile minicmd part_gpt fat ext2; do insmod $module; done
function linux { set line="$*"; test -s "$1"; }
function initrd { if test -s "$1"; then echo "BOOTED $line END"; exit; fi; return 1; }
function sleep { echo; }
set root=hd0,gpt1
source /EFI/debian/grub.cfg
exit
`

// grubMachine is a disk that GRUB's emulator boots. It uses machine only to write to the disk.
type grubMachine struct {
	*machine
	dir string
}

func newGRUBMachine(t *testing.T) grubMachine {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, "disk.img")
	release := disktest.UEFIRelease(t, disk.File{Name: "EFI/BOOT/BOOTX64.EFI", Data: []byte("shim")})
	require.NoError(t, disk.Install(t.Context(), disk.InstallOptions{Disk: path, Image: release}))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "grub.cfg"), []byte(grubStart), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "device.map"), []byte("(hd0) "+path+"\n"), 0o644))
	// Without its list of commands, GRUB loads no module by itself, so that functions can stand in for some.
	modules, err := filepath.Glob("/usr/lib/grub/*-emu")
	require.NoError(t, err)
	require.Len(t, modules, 1, "the package grub-emu is missing")
	copied := filepath.Join(dir, filepath.Base(modules[0]))
	require.NoError(t, os.CopyFS(copied, os.DirFS(modules[0])))
	require.NoError(t, os.Remove(filepath.Join(copied, "command.lst")))
	m := grubMachine{&machine{}, dir}
	m.layout, err = disk.Read(path)
	require.NoError(t, err)
	m.board, err = board.Get(board.UEFIAmd64)
	require.NoError(t, err)
	m.flash(t, a, whole)
	m.flash(t, b, whole)
	return m
}

// run returns what GRUB prints.
func (m grubMachine) run(t *testing.T) string {
	t.Helper()
	out, err := command.Command{
		Name: "grub-emu", Args: []string{"--root=host", "--directory=" + m.dir, "--device-map=" + m.dir + "/device.map"},
		Env: []string{"TERM=dumb"},
	}.Run(t.Context())
	text := regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]|\r`).ReplaceAllString(string(out), "")
	t.Log(text)
	require.NoError(t, err)
	return text
}

// boot returns the kernel's command line.
func (m grubMachine) boot(t *testing.T) string {
	t.Helper()
	line := regexp.MustCompile(`(?s)BOOTED (.*)END`).FindStringSubmatch(m.run(t))
	require.NotNil(t, line, "no kernel started")
	return strings.ReplaceAll(line[1], "\n", " ")
}

func (m grubMachine) setCopies(t *testing.T, copies ...[]byte) {
	for i, at := range m.layout.State().CopyOffsets() {
		m.writeAt(t, bootenv.DiskOffset+at, copies[min(i, len(copies)-1)])
	}
}

func (m grubMachine) state(t *testing.T) bootenv.State {
	state, err := m.layout.State().Read()
	require.NoError(t, err)
	return state
}

func forGRUB(t *testing.T, s bootenv.State, sequence uint64) []byte {
	s.Sequence = sequence
	block, err := bootenv.EncodeForGRUB(s)
	require.NoError(t, err)
	return block
}

func TestGRUBDecidesAsNextDoes(t *testing.T) {
	t.Parallel()
	m := newGRUBMachine(t)
	torn, old, newer := garbage[:512], forGRUB(t, onA, 7), forGRUB(t, onB.Arm(a), 9)
	changed := func(from, to string, count int) [][]byte {
		return [][]byte{bytes.Replace(newer, []byte(from), []byte(to), count)[:512], old}
	}
	rotten := changed("B A", "A B", 1)[0]
	for _, c := range []struct {
		name   string
		copies [][]byte
		boots  int
	}{
		{"an ordinary boot", [][]byte{forGRUB(t, onB, 7)}, 1},
		{"a trial until its tries are gone", [][]byte{forGRUB(t, onA.Arm(b), 8)}, bootenv.Tries + 1},
		{"a trial that failed", [][]byte{forGRUB(t, onB.Arm(a).Fail("from-a-newer-release"), 7)}, 1},
		{"two copies are torn", [][]byte{torn, torn, forGRUB(t, onB.Arm(a), 1099)}, bootenv.Tries + 1},
		{"the newest copy is the last", [][]byte{old, old, old, newer}, 2},
		{"a sequence number gains a digit", [][]byte{forGRUB(t, onA, 99), forGRUB(t, onB.Arm(a), 99_999_999)}, 2},
		{"every copy has a wrong byte", [][]byte{rotten}, 3},
		{"a write reached only the first line", [][]byte{rotten, old}, 1},
		{"an unknown format", changed("=2 ", "=3 ", 2), 1},
		{"an unknown slot", changed("B A", "C A", 2), 1},
		{"the committed slot is on trial", changed("B A", "B B", 2), 1},
		{"too many tries", changed("A 3", "A 10", 2), 1},
		{"a number spelt otherwise", changed(" 9 ", " 09 ", 2), 1},
		{"a command in the memo", changed("was:A", "a;halt", 2), 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			m.setCopies(t, c.copies...)
			for range c.boots {
				before, _ := m.layout.State().Read() // No valid copy gives the zero State.
				slot, want := before.Next()
				if want != before {
					want.Sequence++
				}
				assertBooted(t, m.boot(t), slot)
				assert.Equal(t, want, m.state(t))
				copies, err := m.layout.State().Copies()
				require.NoError(t, err)
				assert.True(t, before == bootenv.State{} || slices.Contains(copies, before), "the newest copy was overwritten")
			}
		})
	}
}

func TestGRUBLeavesASlotThatWontStart(t *testing.T) {
	t.Parallel()
	m := newGRUBMachine(t)
	for _, d := range []damage{halfWritten, noInitramfs} {
		m.flash(t, a, d)
		m.setCopies(t, forGRUB(t, onB.Arm(a), 5))
		assertBooted(t, m.boot(t), b)
		assert.Equal(t, onB.Arm(a).Fail(bootenv.ReasonKernelLoad), m.state(t), d)
	}
	m.setCopies(t, forGRUB(t, onA, 7))
	assertBooted(t, m.boot(t), b, bootenv.LastResort)
	assert.Equal(t, onA, m.state(t))

	m.flash(t, b, halfWritten)
	assert.Contains(t, m.run(t), "neither slot starts")
}

func TestGRUBThatCantWriteStartsNoTrial(t *testing.T) {
	t.Parallel()
	m := newGRUBMachine(t)
	armed := forGRUB(t, onB.Arm(a), 7)

	m.setCopies(t, armed, garbage[:512])
	assertBooted(t, m.boot(t), b, bootenv.Unwritable)

	m.setCopies(t, garbage[:512])
	assertBooted(t, m.boot(t), a, bootenv.Unwritable)

	m.setCopies(t, armed)
	m.writeAt(t, bootenv.DiskOffset, garbage)
	line := m.boot(t)
	assertBooted(t, line, b, bootenv.Unwritable)
	assert.Regexp(t, `monok8s.disk=[0-9a-f-]{36} `, line)
}

func TestGRUBFormatsStayAsTheyAre(t *testing.T) {
	b, err := board.Get(board.UEFIAmd64)
	require.NoError(t, err)
	b.KernelArgs = []string{"loglevel=3"} // A board's own arguments are not part of the format.
	script, err := bootenv.Script(b)
	require.NoError(t, err)
	state := forGRUB(t, onB.Arm(a), 26)
	for name, got := range map[string][]byte{"grub-1.cfg": script, "grub-args-1.env": bootenv.KernelArgs(b), "state-2.bin": state} {
		golden, err := os.ReadFile("testdata/" + name)
		require.NoError(t, err)
		assert.Equal(t, string(golden), string(got), name)
	}
}
