//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/rootfs/payload"
)

func TestMain(m *testing.M) { qemutest.Main(m) }

// Whatever follows these flags and "--" goes to `ctl image build`: the user's own base.
var (
	kubeMinor = flag.String("kube", payload.DefaultMinor, "the Kubernetes `minor` of the node tier")
	thorough  = flag.Bool("thorough", false, "also kill the agent and cut the power in the node tier, as the cluster tier does more quickly")
)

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
	kube, err := payload.Builder{Source: ".."}.KubernetesVersion(*kubeMinor)
	require.NoError(t, err)
	withDeadRTC(t)
	site := buildSite(t, "arm64")
	first := qemutest.Release{Version: kube.String(), Kube: *kubeMinor, Flags: slices.Concat(flag.Args(), site.flags(t, "first"))}
	next := qemutest.Release{Version: kube.String() + "-r1", Kube: *kubeMinor, Flags: slices.Concat(flag.Args(), site.flags(t, "next"))}
	checksum := next.Checksum(t) // Built now, while the CPUs are free.
	manifest, err := image.Peek(t.Context(), first.File(t))
	require.NoError(t, err)
	vm := qemutest.Boot(t, first, qemutest.Config("monok8s.yaml", nodeConfig), qemutest.Patience(upgradePatience))
	k := newKubectl(t, vm, vm.Kubeconfig())
	bootID := k.get(t, "node/edge-1", ".status.nodeInfo.bootID")
	clusterID := k.get(t, "namespace/kube-system", ".metadata.uid")
	const page = "written-before-the-upgrade"
	const get = "exec deploy/client -- /site get http://web.default.svc.cluster.local."
	fetchPage, fetchEdition := strings.Fields(get+"/page"), strings.Fields(get+"/edition")
	configMaps := []string{"get", "configmaps", "-l", "app=web", "-o", `jsonpath={range .items[*]}{.metadata.name}={.data.edition} {end}`}

	vm.Case("the node is Ready, with what its config says", func(t *testing.T) {
		assert.Equal(t, "True", k.get(t, "node/edge-1", `.status.conditions[?(@.type=="Ready")].status`))
		runtime, _, _ := strings.Cut(k.get(t, "node/edge-1", ".status.nodeInfo.containerRuntimeVersion"), "://")
		assert.Equal(t, map[string]string{"containerd": "containerd", "crio": "cri-o"}[manifest.Runtime], runtime)
		assert.Equal(t, kube.String(), k.get(t, "node/edge-1", ".status.nodeInfo.kubeletVersion"))
		assert.Equal(t, "shelf 2, left", k.get(t, "node/edge-1", `.metadata.annotations.example\.com/rack`))
		k.awaitOutput("node/edge-1", "get", "nodes", "-o", "name", "-l",
			"node-role.kubernetes.io/gateway,topology.kubernetes.io/zone=basement,monok8s.io/control-agent=true")
		mirror := k.run(t, "", "get", "-n", "kube-system", "monoksconfig/edge-1", "-o", "yaml")
		assert.Contains(t, mirror, "RunKubeadmInit")
		assert.NotContains(t, mirror+vm.Run("ctl logs kubeadm")+vm.Run("ctl logs agent"), "0123456789abcdef")
	})

	vm.Case("it has formed its cluster with no time but that of its build", func(t *testing.T) {
		assert.Equal(t, "1970-01-01", vm.Shell("cat /sys/class/rtc/rtc0/date"))
		assert.GreaterOrEqual(t, k.get(t, "namespace/kube-system", ".metadata.creationTimestamp"), manifest.BuildTime)
	})

	vm.Case("the release's own workload runs, with no kubectl apply", func(t *testing.T) {
		k.awaitOutput("retired=first settings=first", configMaps...)
		k.awaitOutput("first", "exec", "deploy/web", "--", "/site", "get", "http://127.0.0.1:8080/edition")
	})

	vm.Case("a pod reaches a service by its name", func(t *testing.T) {
		k.run(t, "", "create", "configmap", "keepsake", "--from-literal", "word=from-before")
		k.awaitOutput("", "exec", "deploy/web", "--", "/site", "write", "/www/page", page)
		k.awaitOutput(page, fetchPage...)
	})

	if *thorough {
		vm.Case("pods don't notice that the agent is killed", func(t *testing.T) {
			pids := func(name string) string { return vm.Shell("busybox pidof " + name) }
			etcd, kubelet := pids("etcd"), pids("kubelet")
			vm.Enter("shell kill -KILL $(busybox cut -d' ' -f4 /proc/" + kubelet + "/stat)") // Its parent.
			vm.WaitFor("edge-1 is Ready")
			assert.Equal(t, etcd, pids("etcd"))
			assert.NotEqual(t, kubelet, pids("kubelet"))
			assert.Len(t, strings.Fields(pids("kubelet "+manifest.Runtime)), 2)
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
		k.awaitOutput(page, fetchPage...)
	})

	vm.Case("the next release updates its workload, and nobody else's", func(t *testing.T) {
		k.awaitOutput("settings=next", configMaps...)
		k.awaitOutput("next", fetchEdition...)
		assert.Equal(t, "from-before", k.get(t, "configmap/keepsake", ".data.word"))
	})

	if *thorough {
		vm.Case("the node comes back from a power cut", func(t *testing.T) {
			vm.PowerCut()
			vm.PowerOn()
			vm.WaitForReady()
			assert.Equal(t, next.Version, vm.Status().Version)
			k := newKubectl(t, vm, vm.Kubeconfig()) // The API's port on the host may have changed.
			k.awaitOutput(page, fetchPage...)
			k.awaitOutput("next", fetchEdition...)
		})
	}
}

// withDeadRTC starts guests' clocks at 1970. Releases are dated now, or the host would take their certificates for expired.
func withDeadRTC(t *testing.T) {
	const name = "qemu-system-aarch64"
	program, err := exec.LookPath(name)
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\nexec "+program+` "$@" -rtc base=1970-01-01`), 0o755))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Setenv("SOURCE_DATE_EPOCH", fmt.Sprint(time.Now().Unix()))
}
