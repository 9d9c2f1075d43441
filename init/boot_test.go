//go:build linux

package pid1

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/paths"
)

func running(t *testing.T) *node {
	n := powerOn(t, bootenv.State{Committed: bootenv.B})
	n.waitFor("agent up with PATH " + paths.SearchPath)
	return n
}

// until asks again and again. The node's own deadline ends it.
func (n *node) until(line string, good func(answer string) bool) {
	for !good(n.ask(line)) {
	}
}

func TestCommittedSlotWithoutDataStillGivesAConsole(t *testing.T) {
	n := running(t)
	assert.Contains(t, n.seen, "running without the data partition")
	assert.Contains(t, n.ask("cat "+paths.BootRecord), `"dataError": "the kernel has no device`)
	assert.Equal(t, "MKS_SLOT=B\nMKS_VERSION=v1.36.3\nMKS_TRIAL=false\n", n.ask("cat "+paths.BootStateEnv))
	assert.Equal(t, "/dev/vda3\n", n.ask("readlink "+paths.InactiveSlot))
	assert.Equal(t, "/run\n", n.ask("readlink /var/run"))
	assert.Regexp(t, machineID, n.ask("cat /etc/machine-id"))

	assert.Empty(t, n.ask("write /etc/resolv.conf"))
	assert.Contains(t, n.ask("write /usr/bin/x"), "read-only")
	for _, dir := range paths.Persistent {
		assert.Empty(t, n.ask("write "+dir+"/x"))
		assert.Equal(t, "written\n", n.ask("cat /data"+dir+"/x"))
	}

	groups := map[string]bool{}
	for line := range strings.Lines(n.ask("cat /proc/self/mountinfo")) {
		group := strings.Fields(line)[6]
		assert.Contains(t, group, "shared:", line)
		assert.False(t, groups[group], "a mount under this one would appear twice: %s", line)
		groups[group] = true
	}
}

func TestTrialWithoutDataFallsBack(t *testing.T) {
	n := powerOn(t, bootenv.State{Committed: bootenv.A, Trial: bootenv.B, Tries: 2})
	console := n.waitFor("rebooting")
	assert.Regexp(t, "fatal: the data partition can't be used: .*going back to slot A", console)
	assert.NotContains(t, console, "agent up")
	assert.Equal(t, syscall.SIGHUP, n.end())

	state, err := n.state.Read()
	require.NoError(t, err)
	next, _ := state.Next()
	assert.Equal(t, bootenv.A, next)
	assert.Equal(t, bootenv.ReasonNoData, state.Reason)
}

func TestKilledAgentAndCrashedConsoleReturn(t *testing.T) {
	n := running(t)
	fmt.Fprintln(n.keys, "kill-agent")
	assert.Contains(t, n.waitFor("agent up"), "the agent ended (signal: killed)")
	fmt.Fprintln(n.keys, "crash")
	n.waitFor("the console ended (exit status 3)")
	n.until("cat "+paths.Logs+"/init.log", func(log string) bool {
		return strings.Count(log, "the agent's complaint") == 2
	})
}

func TestConsoleStartsAtTheFirstKey(t *testing.T) {
	n := running(t)
	assert.Never(t, n.runsConsole, time.Second, 100*time.Millisecond)
	assert.Equal(t, "/run\n", n.ask("readlink /var/run"))
	assert.True(t, n.runsConsole())
	assert.Equal(t, 1, strings.Count(n.seen, prompt))
}

func TestThousandsOfOrphansLeaveNoZombiesAndCostNoExitStatus(t *testing.T) {
	n := running(t)
	for range 4 {
		assert.Empty(t, n.ask("run litter"))
		assert.Equal(t, "exit status 7\n", n.ask("run exit"))
	}
	fmt.Fprint(n.keys, "run litter\ncrash\n")
	n.waitFor("the console ended (exit status 3)")
	n.until("zombies", func(count string) bool { return count == "0\n" })
}

func TestStraySignalsDoNotEndInit(t *testing.T) {
	n := running(t)
	for signal := syscall.SIGHUP; signal <= syscall.SIGSYS; signal++ {
		if signal != syscall.SIGINT && signal != syscall.SIGTERM && signal != syscall.SIGUSR2 {
			require.Empty(t, n.ask(fmt.Sprintf("signal-init %d", signal)))
		}
	}
	fmt.Fprintln(n.keys, "poweroff")
	assert.Contains(t, n.waitFor("powering off"), "agent stops; shutting down: true")
	assert.Equal(t, syscall.SIGINT, n.end())
}

func TestRebootGoesOnPastAProcessThatIgnoresTerm(t *testing.T) {
	n := running(t)
	require.Empty(t, n.ask("leave stubborn"))
	fmt.Fprintln(n.keys, "reboot")
	console := n.waitFor("rebooting")
	assert.Regexp(t, "(?s)agent stops; shutting down: true.*stopping processes: ", console)
	assert.NotContains(t, console, "killing processes")
	assert.NotContains(t, console, "closing data")
	assert.NotContains(t, console, "starting it again")
	assert.Equal(t, syscall.SIGHUP, n.end())
}

func TestInitDrivesTheFanAndLeavesItAtFullSpeed(t *testing.T) {
	n := running(t)
	n.until("cat /sys/class/hwmon/hwmon0/pwm1", func(pwm string) bool { return pwm == "155\n" })
	fmt.Fprintln(n.keys, "reboot")
	n.waitFor("rebooting")
	n.end()
	pwm, err := os.ReadFile(n.class + "/hwmon/hwmon0/pwm1")
	require.NoError(t, err)
	assert.Equal(t, "255\n", string(pwm))
}
