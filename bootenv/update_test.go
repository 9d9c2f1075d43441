package bootenv_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/paths"
)

// testScriptUpdates runs the life of an updated script on either loader. boot returns the kernel's command line, or ""
// if the loader has reset the machine.
func testScriptUpdates(t *testing.T, m *machine, reset string, boot func() string) {
	store := m.layout.State()
	installed, err := bootenv.ReleaseScript(m.board)
	require.NoError(t, err)
	edition := func(name string) []byte {
		return bytes.ReplaceAll(installed, []byte("panic=5"), fmt.Appendf(nil, "panic=5 edition=%s", name))
	}
	line := boot()
	update := func(script []byte, want bootenv.ScriptState) {
		t.Helper()
		for range 2 { // The agent may start again.
			for _, call := range []func([]byte, string) (bootenv.ScriptState, error){store.ScriptState, store.UpdateScript} {
				state, err := call(script, line)
				require.NoError(t, err)
				require.Equal(t, want, state)
			}
		}
	}
	boots := func(want string) {
		t.Helper()
		line = boot()
		assertBooted(t, line, a)
		require.Equal(t, want, bootenv.KernelArg(line, "edition"))
	}
	update(installed, bootenv.ScriptInUse)

	update(edition("second"), bootenv.ScriptPending)
	boots("second")
	boots("") // The power was cut before the node was Ready.
	update(edition("second"), bootenv.ScriptPending)
	boots("second")
	update(edition("second"), bootenv.ScriptInUse)
	boots("second")
	boots("second")

	m.writeAt(t, bootenv.DiskOffset+bootenv.ScriptOffset, make([]byte, 32<<10))
	boots("")
	update(edition("second"), bootenv.ScriptPending)
	boots("second")

	update(edition("second"), bootenv.ScriptInUse)
	update(bytes.ReplaceAll(edition("rotten"), []byte(paths.Kernel), []byte("/boot/missing")), bootenv.ScriptPending)
	boots("") // It starts no slot, and returns.
	update(edition("second"), bootenv.ScriptPending)

	require.NoError(t, store.DiscardScript())
	update(edition("second"), bootenv.ScriptDiscarded)
	boots("")

	for range 2 {
		update([]byte(reset), bootenv.ScriptPending)
		require.Empty(t, boot())
		boots("")
	}
	update([]byte(reset), bootenv.ScriptFailed)
	boots("")

	update(edition("third"), bootenv.ScriptPending)
	setTrial := func(trial bootenv.Slot) {
		require.NoError(t, store.Update(func(s bootenv.State) (bootenv.State, error) {
			s.Trial, s.Tries = trial, 0
			return s, nil
		}))
	}
	setTrial(bootenv.B)
	boots("") // A trial and a new script never share a boot.
	update(edition("third"), bootenv.ScriptPending)
	boots("")
	setTrial(bootenv.NoSlot)
	update(edition("third"), bootenv.ScriptPending)
	boots("third")
	update(installed, bootenv.ScriptPending) // After a rollback.
	boots("")
	update(installed, bootenv.ScriptInUse)

	_, err = store.UpdateScript(make([]byte, 33<<10), line)
	assert.ErrorContains(t, err, "shorter than 32 KiB")
	line = "monok8s.slot=A"
	update(edition("third"), bootenv.ScriptFixed)
}

func TestGRUBRunsAnUpdatedScriptOnlyWhileItWorks(t *testing.T) {
	t.Parallel()
	m := newGRUBMachine(t)
	testScriptUpdates(t, m.machine, "reboot\n", func() string {
		_, line, _ := strings.Cut(strings.ReplaceAll(m.run(t), "\n", " "), "BOOTED ")
		return line
	})
}

func TestUBootRunsAnUpdatedScriptOnlyWhileItWorks(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "")
	m.flash(t, a, whole)
	testScriptUpdates(t, m, "reset\n", func() string {
		m.press(t, "run bootcmd_virtio0\n")
		output := m.readUntil(t, "\x00", "=> ", "resetting ...")
		t.Log(output)
		m.stopAtPrompt(t)
		_, line, _ := strings.Cut(strings.TrimSuffix(output, "\x00"), "Starting kernel")
		return line
	})
}
