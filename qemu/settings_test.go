//go:build e2e

package qemu_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/qemu/qemutest"
)

// trunk puts QEMU's network on VLAN 7 of the link v0, as a switch would.
const trunk = `set -e; ip link add v0 type veth; ip link add link veth0 name tagged type vlan id 7; ip link add br0 type bridge; ` +
	`ip link set tagged master br0; ip link set eth0 master br0; for l in veth0 tagged br0; do ip link set $l up; done`

// These need a kernel and a clock of the node's own. The cluster tier has the other settings.
func TestBootClockKernelAndVLANSettings(t *testing.T) {
	t.Parallel()
	ntpd := filepath.Join(t.TempDir(), "ntpd")
	_, err := command.Command{
		Name: "go", Args: []string{"build", "-o", ntpd, "./testdata/ntpd"},
		Env: []string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=arm64"},
	}.Run(t.Context())
	require.NoError(t, err)
	vm := qemutest.Boot(t, first, qemutest.Config("monok8s.yaml", header))
	apply := func(fields string) {
		vm.Shell("echo 'spec: {consoleShell: true, " + fields + "}' >/tmp/next.yaml; ctl config apply /tmp/next.yaml")
	}
	await := func(want, script string) {
		vm.Eventually(func() error {
			if out, _ := vm.Try("shell " + script); !strings.Contains(out, want) {
				return fmt.Errorf("%s printed %q, without %q", script, out, want)
			}
			return nil
		})
	}

	vm.Case("the kernel's messages go to its log, and not to the prompt", func(t *testing.T) {
		assert.Empty(t, vm.Shell("echo '<2>the fan has stopped' >/dev/kmsg; sleep 1"))
		assert.Contains(t, vm.Run("logs kernel -n 5"), "] the fan has stopped")
	})

	vm.Case("an empty line shows the summary", func(t *testing.T) {
		// The console ignores an empty line that comes right after its prompt, so send it until it counts.
		vm.Eventually(func() error {
			screen := vm.Run("")
			if !strings.Contains(screen, "Problem   none") {
				return fmt.Errorf("the console showed %q", screen)
			}
			t.Log("\n" + screen)
			return nil
		})
	})

	vm.Case("a config is pasted at the prompt", func(*testing.T) {
		vm.Enter("shell echo paste | tr a-z A-Z; ctl config apply /dev/stdin")
		vm.WaitFor("PASTE")
		vm.Type("spec:\r  consoleShell: true\r  nodeLabels: {shelf: top}\r\x04")
		vm.WaitFor("The config has changed: spec.nodeLabels")
	})

	vm.Case("a module is loaded, and a sysctl is set and put back", func(*testing.T) {
		before := vm.Shell("cat /proc/sys/vm/swappiness")
		apply("kernelModules: [dummy], sysctls: {vm.swappiness: 17}")
		await("17 dummy", "echo $(cat /proc/sys/vm/swappiness) $(grep -o ^dummy /proc/modules)")
		apply("")
		await(before, "cat /proc/sys/vm/swappiness")
	})

	vm.Case("the management link moves to a VLAN and back, and gets its lease there", func(t *testing.T) {
		vm.Shell(trunk)
		apply("network: {managementIface: v0, managementVLAN: 7, managementMTU: 1400, " +
			"links: [{name: v0, vlan: 8, addresses: [2001:db8::8/64]}]}")
		await("v0.7 (DHCP)", "ctl status")
		assert.Equal(t, vm.Status().Network.Address, addressOnTheWire(vm)+"/24")
		await("2001:db8::8/64", "ip addr show v0.8")
		await("mtu 1400", "ip link show v0.7")
		vm.Shell("ip link del br0")
		apply("")
		await("10.0.2.15/24 on eth0", "ctl status")
		await("gone", "ctl net | grep -q 'v0\\.' || echo gone")
	})

	vm.Case("NTP sets the clock and the RTC", func(*testing.T) {
		vm.Shell("wget -qO /var/ntpd " + vm.Serve(ntpd) + " && chmod +x /var/ntpd")
		apply("services: [{name: ntpd, command: [/var/ntpd, 2034-05-06]}], network: {ntpServers: [127.0.0.1]}")
		await("2034-05-06 2034-05-06", "echo $(date +%F) $(cat /sys/class/rtc/rtc0/date)")
		apply("")
	})

	vm.Case("with no NTP and an RTC at 1970, time goes on from where it was saved", func(t *testing.T) {
		vm.Shell("now=$(date +%s); date -s 1970-01-02 && busybox hwclock -uw && date -s @$now")
		vm.Reboot()
		vm.WaitForBoot("A")
		assert.Equal(t, "2034-05-06 1970-01-02", vm.Shell("echo $(date +%F) $(cat /sys/class/rtc/rtc0/date)"))
	})

	vm.Case("after a reset, it goes on from the build", func(t *testing.T) {
		vm.Enter("ctl reset --yes")
		vm.WaitForBoot("A")
		assert.Regexp(t, `"buildTime": "`+vm.Shell("date +%Y-"), vm.Shell("cat /run/monok8s/boot.json"))
		assert.NotContains(t, vm.Shell("ls /var"), "ntpd")
	})
}
