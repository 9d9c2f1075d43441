//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/rootfs/payload"
)

func TestMain(m *testing.M) { qemutest.Main(m) }

const nodeConfig = `apiVersion: monok8s.io/v1alpha1
kind: MonoKSConfig
metadata: {name: edge-1}
spec:
  nodeName: edge-1
  slowHardware: true
  consoleShell: true
  bootstrapToken: abcdef.0123456789abcdef
  nodeLabels:
    topology.kubernetes.io/zone: basement
    node-role.kubernetes.io/gateway: ""
  nodeAnnotations:
    example.com/rack: "shelf 2, left"
`

// One story, because an emulated control plane takes minutes to start.
func TestNodeFromPowerOnThroughAnUpgrade(t *testing.T) {
	first := qemutest.Release{Version: "v1.36.3", Kube: payload.DefaultMinor}
	next := qemutest.Release{Version: "v1.36.3-r1", Kube: payload.DefaultMinor}
	checksum := next.Checksum(t) // Built now, while the CPUs are free.
	vm := qemutest.Boot(t, first, qemutest.Config("monok8s.yaml", nodeConfig))
	k := newKubectl(t, vm)
	bootID := k.get(t, "node/edge-1", ".status.nodeInfo.bootID")
	clusterID := k.get(t, "namespace/kube-system", ".metadata.uid")
	const page = "written-before-the-upgrade"
	fetchPage := []string{"exec", "client", "--", "/busybox", "wget", "-T", "20", "-qO-", "http://web.default.svc.cluster.local/page"}

	vm.Case("the node is Ready, with what its config says", func(t *testing.T) {
		assert.Equal(t, "True", k.get(t, "node/edge-1", `.status.conditions[?(@.type=="Ready")].status`))
		assert.Equal(t, "shelf 2, left", k.get(t, "node/edge-1", `.metadata.annotations.example\.com/rack`))
		k.awaitOutput("node/edge-1", "get", "nodes", "-o", "name", "-l",
			"node-role.kubernetes.io/gateway,topology.kubernetes.io/zone=basement,monok8s.io/control-agent=true")
		mirror := k.run(t, "", "get", "-n", "kube-system", "monoksconfig/edge-1", "-o", "yaml")
		assert.Contains(t, mirror, "RunKubeadmInit")
		assert.NotContains(t, mirror+vm.Run("ctl logs kubeadm")+vm.Run("ctl logs agent"), "0123456789abcdef")
	})

	vm.Case("a pod reaches a service by its name", func(t *testing.T) {
		workload, err := os.ReadFile("testdata/workload.yaml")
		require.NoError(t, err)
		manifest, err := image.Peek(t.Context(), first.File(t))
		require.NoError(t, err)
		k.awaitOutput("serviceaccount/default", "get", "serviceaccount/default", "-o", "name")
		k.run(t, strings.ReplaceAll(string(workload), "PAUSE_IMAGE", manifest.Kubernetes.Images.Pause), "apply", "-f", "-")
		k.awaitOutput("", "exec", "web", "--", "/busybox", "sh", "-c", "echo "+page+" > /www/page")
		k.awaitOutput(page, fetchPage...)
	})

	vm.Case("pods don't notice that the agent is killed", func(t *testing.T) {
		pids := func(name string) string { return vm.Shell("busybox pidof " + name) }
		etcd, kubelet := pids("etcd"), pids("kubelet")
		vm.Enter("shell kill -KILL $(cut -d' ' -f4 /proc/" + kubelet + "/stat)") // Its parent.
		vm.WaitFor("edge-1 is Ready")
		assert.Equal(t, etcd, pids("etcd"))
		assert.NotEqual(t, kubelet, pids("kubelet"))
		assert.Len(t, strings.Fields(pids("kubelet containerd")), 2)
	})

	for _, bad := range []struct{ name, url, checksum, cause string }{
		{"web-page", vm.ServeHandler(http.HandlerFunc(webPage)) + "release", checksum, "not a release"},
		{"wrong-checksum", vm.Serve(next.File(t)), first.Checksum(t), "checksum"},
	} {
		vm.Case("an upgrade fails with the cause: "+bad.name, func(t *testing.T) {
			require.Equal(t, "Failed", k.upgrade(t, bad.name, next.Version, bad.url, bad.checksum))
			assert.Contains(t, k.get(t, "osu/"+bad.name, ".status.message"), bad.cause)
			assert.Equal(t, bootID, k.get(t, "node/edge-1", ".status.nodeInfo.bootID"))
			report := vm.Status()
			assert.Equal(t, []string{"A", ""}, []string{report.Slot, report.SlotB})
			k.awaitOutput(page, fetchPage...)
		})
	}

	vm.Case("kubectl apply moves the node to slot B with its data", func(t *testing.T) {
		require.Equal(t, "Completed", k.upgrade(t, "next", next.Version, vm.Serve(next.File(t)), checksum))
		report := vm.Status()
		assert.Equal(t, []string{"B", next.Version}, []string{report.Slot, report.Version})
		state, err := vm.Disk().State().Read()
		require.NoError(t, err)
		assert.EqualValues(t, "B", state.Committed)
		assert.NotEqual(t, bootID, k.get(t, "node/edge-1", ".status.nodeInfo.bootID"))
		assert.Equal(t, clusterID, k.get(t, "namespace/kube-system", ".metadata.uid"))
		assert.Equal(t, "from-before", k.get(t, "configmap/keepsake", ".data.word"))
		k.awaitOutput(page, fetchPage...)
	})
}

func webPage(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprint(w, "<!DOCTYPE html><html><body>Please log in</body></html>")
}
