//go:build e2e

package qemu_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/supervise"
)

func TestMain(m *testing.M) { qemutest.Main(m) }

var first = qemutest.Release{Version: "v1.36.3"}

const header = "apiVersion: monok8s.io/v1alpha1\nkind: MonoKSConfig\nspec:\n  consoleShell: true\n"

const withoutPrefixLength = header + `  network:
    managementCIDR: 10.0.2.77
`

const dhcpWithServices = header + `  network:
    hostname: leased
  services:
    - name: sleeper
      command: [/usr/bin/busybox, sleep, "86400"]
    - name: recorder
      command: [/bin/sh, -c, "trap 'echo stopped >/var/recorded; exit' TERM; echo started >/var/recorded; busybox sleep 9999 & wait"]
    - name: quitter
      command: [/bin/sh, -c, "while [ ! -e /run/quit ]; do busybox sleep 1; done; exit 7"]
`

const static = header + `  network:
    hostname: fixed
    managementCIDR: 10.0.2.42/24
    managementGateway: 10.0.2.2
    dnsNameservers: [10.0.2.3]
`

func TestBootWithFourConfigsOnOneDisk(t *testing.T) {
	t.Parallel()
	vm := qemutest.Install(t, first, qemutest.Config("monok8s.yaml", withoutPrefixLength))
	restartWith := func(config string) {
		vm.PowerOff()
		vm.ReplaceConfig("monok8s.yaml", config)
		vm.PowerOn()
	}

	vm.Case("a first boot waits with the config's error on the console", func(t *testing.T) {
		vm.PowerOn()
		assert.Contains(t, vm.WaitFor("monok8s.yaml:6"), "spec.network.managementCIDR")
		assert.NotEqual(t, status.Ready, vm.Status().Phase)
		_, exitStatus := vm.Try("shell true")
		assert.NotZero(t, exitStatus, "a refused config opened the shell")
	})

	vm.Case("a DHCP config takes effect", func(t *testing.T) {
		restartWith(dhcpWithServices)
		vm.WaitForBoot("A")
		assert.True(t, vm.Status().Network.DHCP)
		assert.Equal(t, "leased", vm.Shell("busybox hostname"))
		assert.Equal(t, "10.0.2.15", addressOnTheWire(vm))
	})

	vm.Case("a service inherits the board's quantum", func(t *testing.T) {
		proc := fmt.Sprintf("/proc/%d/", service(t, vm, "sleeper").PID)
		assert.Equal(t, "10000000", vm.Shell("busybox cat "+proc+"timerslack_ns"))
		assert.Regexp(t, `se.slice +: +10000000\b`, vm.Shell("busybox grep slice "+proc+"sched"))
	})

	vm.Case("programs are read from the slot in large pieces", func(t *testing.T) {
		assert.Equal(t, "2048", vm.Shell("busybox cat /sys/block/dm-0/queue/read_ahead_kb"))
	})

	vm.Case("a killed agent returns with no service running twice", func(t *testing.T) {
		before := service(t, vm, "sleeper").PID
		vm.Enter(fmt.Sprintf("shell kill -KILL $(busybox cut -d' ' -f4 /proc/%d/stat)", before))
		vm.WaitFor("is Ready")
		after := service(t, vm, "sleeper").PID
		assert.NotEqual(t, before, after)
		assert.Equal(t, strconv.Itoa(after), processes(vm, "sleep 86400$"))
		assert.Len(t, strings.Fields(processes(vm, "sleep 9999$")), 1, "a service's own child")
		assert.Len(t, strings.Fields(processes(vm, "ctl agent$")), 1)
	})

	vm.Case("thousands of orphans leave no zombie and take no exit status", func(t *testing.T) {
		vm.Shell(`(for i in $(busybox seq 100); do (for j in $(busybox seq 20); do : & done); done; : >/run/done) ` +
			`>/dev/null 2>&1 & : >/run/quit`)
		for done := false; !done; {
			output, exitStatus := vm.Try("shell [ -e /run/done ] && echo done; exit 42")
			require.Equal(t, 42, exitStatus)
			done = output == "done"
			if quitter := service(t, vm, "quitter"); quitter.LastExit != "" {
				require.Contains(t, quitter.LastExit, "status 7")
			}
		}
		vm.Eventually(func() error {
			if zombies := vm.Shell("busybox ps -o stat,pid,comm | busybox awk '/^Z/'"); zombies != "" {
				return fmt.Errorf("zombies: %s", zombies)
			}
			return nil
		})
		assert.Positive(t, service(t, vm, "quitter").Restarts)
	})

	sizeBefore := dataMiB(t, vm)
	vm.Case("the system is protected from a lack of memory, and the user's services are not", func(t *testing.T) {
		const show = "echo $(cat /proc/%s/cgroup /proc/%[1]s/oom_score_adj)"
		assert.Equal(t, "0::/system -999", vm.Shell(fmt.Sprintf(show, "self")))
		assert.Equal(t, "0::/services 0", vm.Shell(fmt.Sprintf(show, fmt.Sprint(service(t, vm, "sleeper").PID))))
		assert.NotEqual(t, "0", vm.Shell("cat /sys/fs/cgroup/system/memory.min"))
	})

	vm.Case("the power button leaves the data partition clean", func(t *testing.T) {
		require.Equal(t, "started", vm.Shell("busybox cat /var/recorded"))
		require.True(t, dataNeedsRecovery(t, vm))
		vm.PressPowerButton()
		assert.False(t, dataNeedsRecovery(t, vm))
	})

	vm.Case("a static config takes effect", func(t *testing.T) {
		vm.GrowDisk(2 << 30)
		vm.ReplaceConfig("monok8s.yaml", static)
		vm.PowerOn()
		vm.WaitForBoot("A")
		assert.False(t, vm.Status().Network.DHCP)
		assert.Equal(t, "fixed", vm.Shell("busybox hostname"))
		assert.Equal(t, "10.0.2.42", addressOnTheWire(vm))
		assert.Contains(t, vm.Shell("busybox ip route"), "default via 10.0.2.2")
		assert.Contains(t, vm.Shell("busybox cat /etc/resolv.conf"), "nameserver 10.0.2.3")
	})

	vm.Case("the poweroff let a service finish writing", func(t *testing.T) {
		assert.Equal(t, "stopped", vm.Shell("busybox cat /var/recorded"))
	})

	vm.Case("data grows with the disk", func(t *testing.T) {
		assert.InDelta(t, sizeBefore+2048, dataMiB(t, vm), 100)
	})

	vm.Case("a bad file leaves the last good config in force", func(t *testing.T) {
		restartWith(withoutPrefixLength)
		assert.Contains(t, vm.WaitForBoot("A"), "monok8s.yaml:6")
		assert.Contains(t, vm.Run("ctl status"), "monok8s.yaml:6")
		assert.Equal(t, "10.0.2.42", addressOnTheWire(vm))
	})

	vm.Case("root in a container can't take the blocks that the host's programs need", func(t *testing.T) {
		// In a user namespace, root has the same ID as in a container, and lacks CAP_SYS_RESOURCE too.
		assert.Contains(t, vm.Shell("busybox unshare -r busybox fallocate -l 100G /var/hoard 2>&1 || true"), "No space left")
		// This is half of the reserved blocks.
		vm.Shell(fmt.Sprintf("busybox fallocate -l %dM /var/needed", dataMiB(t, vm)/200))
	})
}

// addressOnTheWire has the node fetch a page, and returns the address that it uses for that.
func addressOnTheWire(vm *qemutest.VM) string {
	url := vm.ServeHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	return vm.Shell(`busybox wget -qO /dev/null ` + url +
		` && busybox ip route get 10.0.2.100 | busybox sed -n 's/.*src \([0-9.]*\).*/\1/p'`)
}

func service(t *testing.T, vm *qemutest.VM, name string) supervise.State {
	t.Helper()
	for _, s := range vm.Status().Services {
		if s.Name == name {
			return s
		}
	}
	require.FailNow(t, "ctl status has no service "+name)
	return supervise.State{}
}

// processes returns the IDs of those whose command line matches.
func processes(vm *qemutest.VM, pattern string) string {
	return vm.Shell("busybox ps -o pid,args | busybox awk '/" + pattern + "/ { print $1 }'")
}

func dataMiB(t *testing.T, vm *qemutest.VM) int {
	t.Helper()
	size, err := strconv.Atoi(vm.Shell("busybox df -Pm /data | busybox awk 'NR == 2 { print $2 }'"))
	require.NoError(t, err)
	return size
}

// dataNeedsRecovery reads the flag that ext4 keeps set while it is mounted for writing.
func dataNeedsRecovery(t *testing.T, vm *qemutest.VM) bool {
	t.Helper()
	const incompatibleFeatures, recovery = 1024 + 0x60, 0x4
	f, err := os.Open(vm.DiskPath())
	require.NoError(t, err)
	defer f.Close()
	var features uint32
	field := io.NewSectionReader(f, vm.Disk().Data.Offset+incompatibleFeatures, 4)
	require.NoError(t, binary.Read(field, binary.LittleEndian, &features))
	return features&recovery != 0
}
