//go:build linux

package pid1

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/boot"
)

func TestOnlyTheKernelsInitActsAsInit(t *testing.T) {
	assert.True(t, isInit(1, []string{"/init", "splash"}))
	assert.True(t, isInit(1, slotArgs))
	assert.False(t, isInit(2, []string{"/init"}))
	assert.False(t, isInit(2, slotArgs))
	assert.False(t, isInit(1, []string{"/usr/bin/ctl", "controller"}), "a container")
}

func TestSlotComesFromTheKernelsCommandLine(t *testing.T) {
	slot, err := chosenSlot("monok8s.slot=A panic=5 monok8s.slot=B\n")
	assert.NoError(t, err)
	assert.Equal(t, bootenv.B, slot)
	for _, bad := range []string{"", "monok8s.slot=", "monok8s.slot=C", "xmonok8s.slot=A"} {
		_, err := chosenSlot(bad)
		assert.ErrorContains(t, err, "boot.scr", bad)
	}
}

func TestQuantumComesFromTheKernelsCommandLine(t *testing.T) {
	for commandLine, want := range map[string]time.Duration{"quiet": 0,
		"monok8s.quantum=1s quiet monok8s.quantum=10ms\n": 10 * time.Millisecond} {
		quantum, err := quantumOf(commandLine)
		require.NoError(t, err)
		assert.Equal(t, want, quantum)
	}
	for _, bad := range []string{"10", "1s", "-1ms"} {
		_, err := quantumOf("monok8s.quantum=" + bad)
		assert.ErrorContains(t, err, "try 10ms", bad)
	}
}

func TestWatchdogIsOnUnlessTheBoardSaysOff(t *testing.T) {
	for commandLine, want := range map[string]int{"quiet": 60, "monok8s.watchdog=off": 0, "monok8s.watchdog=2m": 120} {
		seconds, err := watchdogSeconds(commandLine)
		require.NoError(t, err)
		assert.Equal(t, want, seconds)
	}
	seconds, err := watchdogSeconds("monok8s.watchdog=30")
	require.ErrorContains(t, err, "neither off nor a time")
	assert.Equal(t, 60, seconds)
}

func TestHangBeforeATrialIsNotHeldAgainstIt(t *testing.T) {
	record := &boot.Record{Trial: true, WatchdogReset: true}
	assert.False(t, lastTryHung(record, bootenv.State{Tries: bootenv.Tries - 1}))
	assert.True(t, lastTryHung(record, bootenv.State{Tries: bootenv.Tries - 2}))
}

func TestOnlyAFailedTrialsLogsCountAsFailed(t *testing.T) {
	trial, state := &boot.Record{Slot: bootenv.B}, bootenv.State{Committed: bootenv.A, Trial: bootenv.B}
	assert.True(t, fellBackFrom(trial, bootenv.A, state))
	assert.False(t, fellBackFrom(trial, bootenv.B, state), "its next try")
	assert.False(t, fellBackFrom(nil, bootenv.A, state), "it never got to log")
	assert.False(t, fellBackFrom(trial, bootenv.B, bootenv.State{Committed: bootenv.B, Trial: bootenv.A}),
		"it passed, and the next never started")
}

func TestWhichBootsAreTrials(t *testing.T) {
	lastTry := bootenv.State{Committed: bootenv.A, Trial: bootenv.B}
	assert.True(t, onTrial(bootenv.B, lastTry, nil))
	assert.False(t, onTrial(bootenv.A, lastTry, nil), "the fallback")
	assert.False(t, onTrial(bootenv.B, lastTry.Commit(), nil))
	assert.False(t, onTrial(bootenv.B, bootenv.State{}, nil), "no valid state")
	assert.False(t, onTrial(bootenv.B, lastTry, []bootenv.Note{bootenv.NoSetexpr}), "a script that ignores the state")
}

func TestDriverListMayHaveComments(t *testing.T) {
	assert.Equal(t, []string{"virtio_net", "rtc-pl031"}, driverNames("# drivers\n\nvirtio_net # link\r\n rtc-pl031"))
}

func TestMachineIDOutlivesABootButNotDamage(t *testing.T) {
	dir := t.TempDir()
	bootOnce := func() string {
		require.NoError(t, installMachineID(dir+"/kept", dir+"/etc"))
		id, err := os.ReadFile(dir + "/etc")
		require.NoError(t, err)
		require.NoError(t, os.Remove(dir+"/etc"))
		return string(id)
	}
	require.NoError(t, os.WriteFile(dir+"/kept", nil, 0o644))
	first := bootOnce()
	assert.Regexp(t, machineID, first)
	assert.Equal(t, first, bootOnce())
}

func TestNewestMountGoesFirstAndDataStays(t *testing.T) {
	table := "/dev/dm-0 / ext4 ro 0 0\nproc /proc proc rw 0 0\n/dev/vda5 /data ext4 rw 0 0\n/dev/vda5 /var ext4 rw 0 0\n" +
		`tmpfs /var/a\040b\134040 tmpfs rw 0 0` + "\n"
	assert.Equal(t, []string{`/var/a b\040`, "/var"}, unmountOrder(parseMountPoints(table)))
}

func TestShutdownGoesOnPastAHungUnmountAndAStuckConsole(t *testing.T) {
	unread, stuck := io.Pipe()
	defer unread.Close()
	closed := false
	runStages(&screen{out: stuck}, []stage{
		{"unmounting", time.Millisecond, func() error { <-t.Context().Done(); return nil }},
		{"closing data", time.Minute, func() error { closed = true; return nil }},
	})
	assert.True(t, closed)
}

func TestOnlyAPressOfThePowerKeyCounts(t *testing.T) {
	events := func(list ...inputEvent) *bytes.Buffer {
		var device bytes.Buffer
		require.NoError(t, binary.Write(&device, binary.NativeEndian, list))
		return &device
	}
	const letter, released = 30, 0
	others := []inputEvent{{Type: keyEvent, Code: letter, Value: keyPressed}, {Type: keyEvent, Code: powerKey, Value: released}}
	assert.False(t, awaitPowerKey(events(others...)))
	assert.True(t, awaitPowerKey(events(append(others, inputEvent{Type: keyEvent, Code: powerKey, Value: keyPressed})...)))
}

func TestInitWaitsAsLongAsTheAgentHasAskedFor(t *testing.T) {
	file := t.TempDir() + "/stop-time"
	assert.Equal(t, agentTime, agentLimit(file))
	require.NoError(t, os.WriteFile(file, []byte("12m0s"), 0o644))
	assert.Equal(t, 12*time.Minute, agentLimit(file))
}
