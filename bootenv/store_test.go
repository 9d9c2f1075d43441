package bootenv

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/command"
)

var armed = State{Sequence: 0x1a, Committed: A, Memo: "v1.36.3"}.Arm(B)

func emptyStore(t *testing.T) Store {
	s := Store{Path: t.TempDir() + "/state", Offset: 8192}
	require.NoError(t, os.WriteFile(s.Path, make([]byte, s.Offset+CopyDistance+copySize), 0o600))
	return s
}

func TestStateKeepsItsFormat(t *testing.T) {
	golden, err := os.ReadFile("testdata/state-1.bin")
	require.NoError(t, err)
	block, err := armed.encode()
	require.NoError(t, err)
	assert.Equal(t, golden, block)
	got, err := decode(golden)
	require.NoError(t, err)
	assert.Equal(t, armed, got)
}

func TestUBootToolsReadAndWriteTheState(t *testing.T) {
	s := emptyStore(t)
	require.NoError(t, s.Write(armed))
	config := t.TempDir() + "/fw_env.config"
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "%s %#x %#x\n", s.Path, s.Offset+CopyDistance, copySize), 0o600))

	out, err := command.Run(t.Context(), "fw_printenv", "-c", config)
	require.NoError(t, err)
	assert.Equal(t,
		strings.Fields("mks_committed=A mks_format=1 mks_memo=v1.36.3 mks_reason=none mks_sequence=1 mks_trial=B mks_tries=3"),
		strings.Fields(string(out)))

	_, err = command.Run(t.Context(), "fw_setenv", "-c", config, "mks_sequence", "1a")
	require.NoError(t, err)
	got, err := s.Read()
	require.NoError(t, err)
	assert.Equal(t, armed, got)
}

// cutDisk loses its power after some bytes, in the middle of a write.
type cutDisk struct {
	*os.File
	left int
}

func (d *cutDisk) WriteAt(p []byte, at int64) (int, error) {
	n, err := d.File.WriteAt(p[:min(len(p), d.left)], at)
	if d.left -= n; n < len(p) {
		err = errors.New("power cut")
	}
	return n, err
}

func (d *cutDisk) Sync() error { return nil }

func TestPowerCutInAWriteLeavesTheOldStateOrTheNew(t *testing.T) {
	s := emptyStore(t)
	f, err := os.OpenFile(s.Path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer f.Close()
	stale, committed := armed.Clear(), armed.Commit()
	stale.Sequence--
	committed.Sequence++
	for _, start := range [][]State{{armed, stale}, {stale, armed}} {
		for _, left := range []int{0, 2, 30, 100, copySize, copySize + 2, copySize + 30, 2 * copySize} {
			for i, state := range start {
				block, err := state.encode()
				require.NoError(t, err)
				_, err = f.WriteAt(block, s.Offset+int64(i)*CopyDistance)
				require.NoError(t, err)
			}
			err := s.readCopies(f).replace(&cutDisk{f, left}, committed)
			assert.Equal(t, left < 2*copySize, err != nil)
			got, err := s.Read()
			require.NoError(t, err)
			assert.Contains(t, []State{armed, committed}, got, "cut after %d bytes", left)
		}
	}
}

func TestUpdateWritesBothCopiesAndOnlyAChange(t *testing.T) {
	s := emptyStore(t)
	commit := func(s State) (State, error) { return s.Commit(), nil }
	require.ErrorIs(t, s.Update(commit), ErrNoState)
	require.NoError(t, s.Write(armed))
	require.NoError(t, s.Update(commit))
	require.NoError(t, s.Update(commit))
	copies, err := s.Copies()
	require.NoError(t, err)
	want := State{Sequence: 2, Committed: B, Memo: armed.Memo}
	assert.Equal(t, []State{want, want}, copies)
}

func TestWritersAtOnceLoseNoUpdate(t *testing.T) {
	s := emptyStore(t)
	require.NoError(t, s.Write(State{Committed: A}))
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			assert.NoError(t, s.Update(func(s State) (State, error) { s.Memo += "x"; return s, nil }))
		})
	}
	writers.Wait()
	got, err := s.Read()
	require.NoError(t, err)
	assert.Equal(t, "xxxxxxxx", got.Memo)
}

func TestStateThatTheScriptCantReadIsNeverWritten(t *testing.T) {
	s := emptyStore(t)
	for _, state := range []State{
		{}, armed.Arm(A), {Committed: A, Tries: 10},
		armed.Fail("two words"), armed.Fail("none"), {Committed: A, Memo: "a;b"},
	} {
		assert.Error(t, s.Write(state), "%+v", state)
	}
	_, err := s.Read()
	assert.ErrorIs(t, err, ErrNoState)
}

func TestTrialBootsThreeTimesAndAGuessAlternates(t *testing.T) {
	for want, s := range map[string]State{
		"BBBAA": armed, "AAAAA": armed.Fail(ReasonUnhealthy), "BBBBB": armed.Commit(), "ABABA": {},
	} {
		var got, slot Slot
		for range want {
			slot, s = s.Next()
			got += slot
		}
		assert.Equal(t, want, string(got))
	}
}

func FuzzWhatIsReadCanBeWrittenBack(f *testing.F) {
	golden, err := os.ReadFile("testdata/state-1.bin")
	require.NoError(f, err)
	f.Add(bytes.TrimRight(golden[crc32.Size:], "\x00"))
	f.Add([]byte("mks_format=1\x00mks_sequence=ffffffffffffffff\x00mks_tries=-0"))
	f.Fuzz(func(t *testing.T, variables []byte) {
		block := make([]byte, copySize)
		copy(block[crc32.Size:], variables)
		binary.LittleEndian.PutUint32(block, crc32.ChecksumIEEE(block[crc32.Size:]))
		state, err := decode(block)
		if err != nil {
			return
		}
		// Otherwise a state that was edited by hand could never be changed again.
		slot, next := state.Next()
		require.Contains(t, []Slot{A, B}, slot)
		for _, changed := range []State{next, state.Commit(), state.Fail(ReasonUnhealthy)} {
			block, err := changed.encode()
			require.NoError(t, err)
			again, err := decode(block)
			require.NoError(t, err)
			require.Equal(t, changed, again)
		}
	})
}
