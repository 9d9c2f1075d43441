//go:build e2e && soak

package qemu_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/qemu/qemutest"
)

// PID 1 runs modprobe before it starts the agent, and never looks at its own file again.
const modprobeThatSwapsCtl = "#!/bin/sh\nexec mount --bind /usr/local/bin/hang " + paths.Ctl + "\n"

const hang = "#!/bin/sh\necho this program hangs >&2\nexec busybox sleep 86400\n"

func TestSoakAgentThatHangsIsStoppedByInitAndLeavesItsLog(t *testing.T) {
	t.Parallel()
	agentHangs := qemutest.Release{Version: "v1.36.3-r6", Files: map[string]string{
		"/usr/local/bin/hang": hang, "/usr/local/sbin/modprobe": modprobeThatSwapsCtl, "/etc/modules": "virtio_net\n",
	}}
	vm := qemutest.Boot(t, first, qemutest.Timeout(6*time.Minute)) // One wait spans two boots and a deadline.
	assert.Equal(t, "armed", vm.Status().Watchdog)

	vm.Upgrade(agentHangs, "--health-timeout", "30s")
	assert.Equal(t, 1, strings.Count(vm.WaitForBoot("A"), "on slot B (on trial)"))
	assert.Equal(t, "v1.36.3-r6 rolled back: it did not become healthy in time: after 30s, its agent did not answer",
		vm.Status().Upgrade)
	assert.Regexp(t, `(?s)v1.36.3-r6 on slot B.*this program hangs`, vm.Run("ctl logs init --failed"))
	assert.Contains(t, vm.Run("ctl logs kernel --failed -n -1"), "monok8s.slot=B")
	assert.NotContains(t, vm.Run("ctl logs init"), "this program hangs")
}
