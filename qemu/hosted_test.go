//go:build e2e

package qemu_test

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/status"
)

// otherInit runs its arguments where nothing shows that ctl is the machine's
// init: /run is empty, and the agent's folders are its own.
const otherInit = `#!/bin/sh
if [ ! -e /tmp/isolated ]; then
	busybox unshare -m sh -c 'for dir in /run /var /opt/monok8s; do mount -t tmpfs none $dir; done; echo $$ >/tmp/isolated; exec sleep 9999' >/dev/null 2>&1 &
	until [ -s /tmp/isolated ]; do sleep 0.1; done
fi
exec busybox nsenter -m -t "$(cat /tmp/isolated)" "$@"
`

// A release without Kubernetes has no kubeadm, and the agent asks this one only what it is.
const describingKubeadm = `#!/bin/sh
[ "$1" = version ] && echo v1.36.3 && exit
for name in kube-apiserver kube-controller-manager kube-scheduler kube-proxy etcd coredns pause; do echo "images.example.com/$name:1"; done
`

func TestBootAgentUnderAnotherInit(t *testing.T) {
	t.Parallel()
	release := qemutest.Release{Version: "v1.36.3", Files: map[string]string{
		"/usr/local/bin/isolated":  otherInit,
		"/usr/bin/kubeadm":         describingKubeadm,
		"/usr/bin/kubelet":         "#!/bin/sh\n",
		"/etc/monok8s/cluster.env": "MKS_NODE_NAME=guest\n",
		"/etc/other.yaml":          header + "  nodeName: other\n",
	}}
	vm := qemutest.Boot(t, release, qemutest.Config("monok8s.yaml", static))
	start := func(flags string) (report status.Report) {
		vm.Shell("isolated ctl agent " + flags + " >/tmp/agent.log 2>&1 & echo $! >/tmp/agent")
		vm.Eventually(func() error {
			out, _ := vm.Try("shell isolated ctl status -o json")
			if json.Unmarshal([]byte(out), &report) != nil || report.Network.Address == "" {
				return errors.New("no network yet; the agent said: " + vm.Shell("cat /tmp/agent.log"))
			}
			return nil
		})
		return report
	}
	refused := func(line string) string {
		out, exitStatus := vm.Try("shell " + line)
		require.Equal(t, 1, exitStatus, out)
		return out
	}

	vm.Case("a second agent is refused", func(t *testing.T) {
		assert.Contains(t, refused("ctl agent"), "an agent is running already")
	})

	vm.Case("a system without a runtime is told so, and left alone", func(t *testing.T) {
		assert.Contains(t, refused("isolated ctl agent"), "lacks what the agent needs")
		assert.Empty(t, vm.Shell("isolated find /run /var /opt/monok8s -mindepth 1"))
	})

	vm.Case("it takes the system's network, and says that upgrades are off", func(t *testing.T) {
		vm.Shell("isolated mount -t tmpfs none /usr/local/sbin")
		vm.Shell("for name in containerd containerd-shim-runc-v2 crun; do isolated cp /usr/bin/kubelet /usr/local/sbin/$name; done")
		report := start("")
		assert.Equal(t, []string{"guest", "v1.36.3", ""}, []string{report.Node, report.Kubernetes, report.Slot})
		assert.Equal(t, []string{"fixed", "10.0.2.42/24", "10.0.2.2"},
			[]string{report.Network.Hostname, report.Network.Address, report.Network.Gateway})
		assert.Contains(t, report.Upgrade, "upgrades are off")
		assert.Contains(t, refused("isolated ctl upgrade apply /etc/other.yaml"), "upgrades are off")
		assert.Contains(t, refused("isolated ctl reboot"), "not this machine's init")
	})

	vm.Case("--config names another file", func(t *testing.T) {
		vm.Shell("kill $(cat /tmp/agent); while [ -e /proc/$(cat /tmp/agent) ]; do sleep 0.1; done")
		assert.Equal(t, "other", start("--config /etc/other.yaml").Node)
	})
}
