package supervise

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	sleeper = `echo leader $$; exec sleep 120`
	// family has a child in its group, and one that left, as a container's monitor does.
	family = `setsid sh -c 'echo monitor $$; exec sleep 120' & sleep 120 & echo child $!; ` + sleeper
)

func TestServiceGetsItsArgumentsAndLogsBothStreams(t *testing.T) {
	n := newNode(t)
	service := script("svc", `echo "[$1] [$WORD]"; echo oops >&2; test -e /proc/$$/fd/3 && echo leak; `+sleeper)
	service.Args, service.Env = append(service.Args, "sh", "a  $b"), []string{"WORD=c d"}
	s := n.supervisor()
	require.NoError(t, s.Start(service))
	require.NoError(t, s.Start(script("svc", "echo second")))

	leader := n.announced("svc", "leader")
	assert.Regexp(t, `^\[a  \$b\] \[c d\]\noops\nleader \d+\n$`, n.log("svc"))
	assert.Equal(t, []State{{Name: "svc", Running: true, PID: leader.pid}}, s.States())
}

func TestMissingProgramIsRefusedAndNotKept(t *testing.T) {
	s := newNode(t).supervisor()
	assert.ErrorContains(t, s.Start(Service{Name: "svc", Path: "/no/such"}), "no such file")
	assert.ErrorContains(t, s.Start(script("../svc", sleeper)), "not a service's name")
	assert.Empty(t, s.States())
}

func TestCrashedServiceReturnsWithoutItsOldChildren(t *testing.T) {
	n := newNode(t)
	s := n.supervisor()
	// Only the first run has a family, so that the test knows every monitor to end.
	require.NoError(t, s.Start(script("svc", `mkdir `+n.dir+`/ran || exec sleep 120; `+family)))
	child, monitor, leader := n.announced("svc", "child"), n.announced("svc", "monitor"), n.announced("svc", "leader")
	require.NoError(t, s.Start(script("crasher", "exit 3")))

	leader.signal(syscall.SIGKILL)

	require.Eventually(t, func() bool {
		states := s.States()
		return states[0].Running && states[0].Restarts == 1 && states[1].Restarts >= 2
	}, waitLimit, tick)
	assert.Equal(t, "signal: killed", s.States()[0].LastExit)
	assert.Equal(t, "exit status 3", s.States()[1].LastExit)
	assert.False(t, alive(child))
	assert.True(t, alive(monitor))
}

func TestRestartsSlowDownUntilARunLasts(t *testing.T) {
	var pace Pace
	assert.Equal(t, 200*time.Millisecond, pace.Next(0))
	assert.Equal(t, 400*time.Millisecond, pace.Next(time.Second))
	for range 100 {
		pace.Next(0)
	}
	assert.Equal(t, 30*time.Second, pace.Next(0))
	assert.Equal(t, 200*time.Millisecond, pace.Next(time.Hour))
}

func TestServiceThatIgnoresTermIsKilled(t *testing.T) {
	n := newNode(t)
	service := script("svc", `trap '' TERM; sleep 120 & echo child $!; `+sleeper)
	service.StopTimeout = 50 * time.Millisecond
	s := n.supervisor()
	require.NoError(t, s.Start(service))
	child, leader := n.announced("svc", "child"), n.announced("svc", "leader")

	s.Stop("svc")

	assert.False(t, alive(leader))
	assert.False(t, alive(child))
	assert.Empty(t, s.States())
	assert.NoFileExists(t, filepath.Join(n.dir, "svc.json"))
}

func TestServicesStopGracefullyInReverseOrder(t *testing.T) {
	n := newNode(t)
	s, order := n.supervisor(), filepath.Join(n.dir, "order")
	for _, name := range []string{"runtime", "kubelet"} {
		require.NoError(t, s.Start(script(name,
			`trap 'echo `+name+` >>`+order+`; echo bye; exit' TERM; echo leader $$; while sleep 0.1; do :; done`)))
		n.announced(name, "leader")
	}
	s.StopAll()
	got, err := os.ReadFile(order)
	require.NoError(t, err)
	assert.Equal(t, "kubelet\nruntime\n", string(got))
	assert.Contains(t, n.log("kubelet"), "bye")
}

func TestOnlyAServiceWithAnotherCommandLineIsReplaced(t *testing.T) {
	n := newNode(t)
	s := n.supervisor()
	require.NoError(t, s.Start(script("svc", sleeper)))
	first := n.announced("svc", "leader")
	require.NoError(t, s.Ensure(script("svc", sleeper)))
	assert.True(t, alive(first))
	require.NoError(t, s.Ensure(script("svc", ": another; "+sleeper)))

	state := s.States()[0]
	assert.True(t, state.Running)
	assert.Zero(t, state.Restarts)
	assert.False(t, alive(first))
}

func TestServiceOutlivesAFullLogDisk(t *testing.T) {
	n := newNode(t)
	require.NoError(t, os.Symlink("/dev/full", filepath.Join(n.dir, "svc.log")))
	s, done := n.supervisor(), filepath.Join(n.dir, "done")
	require.NoError(t, s.Start(script("svc", `head -c 1000000 /dev/zero && touch `+done+`; exec sleep 120`)))
	require.Eventually(t, func() bool { _, err := os.Stat(done); return err == nil }, waitLimit, tick)
	assert.Zero(t, s.States()[0].Restarts)
}

func TestKilledAgentsServicesEndAndItsContainersLiveOn(t *testing.T) {
	for _, leaderDied := range []bool{false, true} {
		n := newNode(t)
		kill := n.agent(family)
		child, monitor, leader := n.announced("svc", "child"), n.announced("svc", "monitor"), n.announced("svc", "leader")
		kill()
		if leaderDied {
			leader.signal(syscall.SIGKILL)
		}
		require.True(t, alive(child))

		n.supervisor()

		assert.False(t, alive(leader))
		assert.False(t, alive(child))
		assert.True(t, alive(monitor))
	}
}

func TestGroupWithNoLeaderIsKnownByItsMark(t *testing.T) {
	n := newNode(t)
	c, gate, err := startHeld(script("svc", `sleep 120 >/dev/null 2>&1 &`), io.Discard)
	require.NoError(t, err)
	_, err = gate.WriteString("\n")
	require.NoError(t, err)
	gate.Close()
	require.NoError(t, c.cmd.Wait())
	left, err := members(c.record.PID)
	require.NoError(t, err)
	require.Len(t, left, 1)
	orphan := n.watch(left[0].pid)
	n.forge("svc", c.record, "")

	n.supervisor()

	assert.False(t, alive(orphan))
}

func TestAgentKilledBeforeItRecordsAServiceLeavesNoneRunning(t *testing.T) {
	var output strings.Builder
	c, gate, err := startHeld(script("svc", "echo ran"), &output)
	require.NoError(t, err)
	gate.Close()
	assert.Error(t, c.cmd.Wait())
	assert.Empty(t, output.String())
}

func TestSecondAgentLeavesTheFirstOnesServicesAlone(t *testing.T) {
	n := newNode(t)
	n.agent(sleeper)
	leader := n.announced("svc", "leader")
	_, err := New(n.dir, n.dir)
	assert.ErrorContains(t, err, "an agent is running already")
	assert.True(t, alive(leader))
}

func TestReusedPidIsNeverKilled(t *testing.T) {
	n := newNode(t)
	cmd, leader, member := n.stranger()
	n.forge("earlier", record{PID: leader.pid, Started: leader.started - 1}, "")
	n.forge("other-boot", record{PID: leader.pid, Started: leader.started}, "another")
	require.NoError(t, os.WriteFile(filepath.Join(n.dir, "damaged.json"), []byte("{"), 0o600))
	n.supervisor()
	assert.True(t, alive(leader))

	leader.signal(syscall.SIGKILL)
	_ = cmd.Wait()
	n.forge("leaderless", record{PID: leader.pid, Started: leader.started - 1, Mark: "ours"}, "")
	n.supervisor()
	assert.True(t, alive(member))

	left, _ := filepath.Glob(filepath.Join(n.dir, "*.json"))
	assert.Empty(t, left)
}

func TestRecordKeepsItsStoredForm(t *testing.T) {
	r := records{t.TempDir(), "5f0c1c3e-7d0b-4c55-9a58-0d3f6b1e2a47"}
	require.NoError(t, r.write("kubelet", record{PID: 412, Started: 731, Mark: "MARK", StopTimeout: 10 * time.Second}))
	got, err := os.ReadFile(r.path("kubelet"))
	require.NoError(t, err)
	want, err := os.ReadFile("testdata/record-v1.json")
	require.NoError(t, err)
	assert.Equal(t, string(want), string(got))
}

// slowToStop starts a service that outlives TERM until release is called. It returns once stop has sent the TERM.
func slowToStop(n node, s *Supervisor, stop func()) (release func()) {
	gate := filepath.Join(n.dir, "gate")
	onTerm := `echo stopping $$; until test -e ` + gate + `; do sleep 0.01; done; exit`
	require.NoError(n.t, s.Start(script("svc", `trap '`+onTerm+`' TERM; echo first $$; while sleep 0.01; do :; done`)))
	n.announced("svc", "first")
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		stop()
	}()
	n.announced("svc", "stopping")
	release = func() {
		require.NoError(n.t, os.WriteFile(gate, nil, 0o600))
		<-stopped
	}
	n.t.Cleanup(release)
	return release
}

func TestStartDuringAStopWaitsAndThenStartsTheService(t *testing.T) {
	for _, start := range []func(*Supervisor, Service) error{(*Supervisor).Start, (*Supervisor).Ensure} {
		n := newNode(t)
		s := n.supervisor()
		release := slowToStop(n, s, func() { s.Stop("svc") })

		started := make(chan error, 1)
		go func() { started <- start(s, script("svc", sleeper)) }()
		require.Never(t, func() bool { return len(started) > 0 }, 10*tick, tick, "it returned before the stop ended")
		release()

		require.NoError(t, <-started)
		leader := n.announced("svc", "leader")
		assert.Equal(t, []State{{Name: "svc", Running: true, PID: leader.pid}}, s.States())
	}
}

func TestNoServiceStartsWhileAllAreBeingStopped(t *testing.T) {
	n := newNode(t)
	s := n.supervisor()
	release := slowToStop(n, s, s.StopAll)

	assert.ErrorContains(t, s.Start(script("other", sleeper)), "all services are being stopped")
	assert.ErrorContains(t, s.Start(script("svc", sleeper)), "all services are being stopped")
	release()
	assert.Empty(t, s.States())
}

func TestAServiceWithAnotherEnvironmentIsReplaced(t *testing.T) {
	n := newNode(t)
	s, service := n.supervisor(), script("svc", `echo $WORD $$; exec sleep 120`)
	service.Env = []string{"WORD=old"}
	require.NoError(t, s.Start(service))
	old := n.announced("svc", "old")

	service.Env = []string{"WORD=new"}
	require.NoError(t, s.Ensure(service))
	require.False(t, alive(old))
	assert.True(t, alive(n.announced("svc", "new")))
}

func TestRestartReplacesAFrozenService(t *testing.T) {
	n := newNode(t)
	s := n.supervisor()
	require.NoError(t, s.Start(script("svc", "echo pid $$; kill -STOP $$")))
	frozen := n.announced("svc", "pid")
	require.Eventually(t, func() bool { return !ActivityOf(frozen.pid).Waiting }, waitLimit, tick)
	s.Restart("absent")
	require.Eventually(t, func() bool {
		state := s.States()[0]
		if state.PID == frozen.pid {
			s.Restart("svc")
		}
		return state.Running && state.PID != frozen.pid
	}, waitLimit, tick)
	assert.False(t, alive(frozen))
}

func TestAProcessWithARunningThreadWaitsForACPU(t *testing.T) {
	runtime.LockOSThread() // Otherwise each thread might be asleep just when another one reads its state.
	defer runtime.UnlockOSThread()
	assert.True(t, ActivityOf(os.Getpid()).Waiting)
}
