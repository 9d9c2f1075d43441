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
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/rootfs/payload"
)

func TestMain(m *testing.M) { qemutest.Main(m) }

// Arguments after the flags and "--" go to `ctl image build`, so that users can test their own base.
var kubeMinor = flag.String("kube", payload.DefaultMinor, "the Kubernetes `minor` of the node tier")

const nodeConfig = `apiVersion: monok8s.io/v1alpha1
kind: MonoKSConfig
metadata: {name: edge-1}
spec:
  nodeName: edge-1
  slowHardware: true
  consoleShell: true
  remoteControlAddress: ":10280"
  bootstrapToken: abcdef.0123456789abcdef
  nodeLabels:
    topology.kubernetes.io/zone: basement
    node-role.kubernetes.io/gateway: ""
  nodeAnnotations:
    example.com/rack: "shelf 2, left"
`

// An emulated control plane takes minutes to start, so this is one story with two boots. TestSoakNode has the cases
// that the cluster tier shows more quickly.
func TestNodeFromPowerOnThroughAnUpgrade(t *testing.T) {
	n := bootEmulatedNode(t, "first")
	n.checkFirstBoot()

	n.Case("kubectl apply moves the node to slot B with its data", func(t *testing.T) {
		// With the index's checksum, the node copies most of the release from slot A, as in `make demo`.
		next, err := image.Inspect(t.Context(), n.next.File(t), nil)
		require.NoError(t, err)
		n.k.run(t, fmt.Sprintf(fastUpgrade, next.Version, healthTimeout, n.Serve(n.next.File(t)), next.Checksum,
			next.IndexChecksum), "apply", "-f", "-")
		require.Equal(t, "Completed", n.k.outcome(t, "next"))
		n.checkUpgraded(t)
	})
}

const fastUpgrade = `apiVersion: monok8s.io/v1alpha1
kind: OSUpgrade
metadata: {name: next}
spec:
  desiredVersion: %s
  healthTimeout: %s
  flashProfile: fast
  catalog:
    inline: |
      images:
        - version: %[1]s
          url: %[3]s
          checksum: %s
          indexChecksum: %s
`

// emulatedNode is a single-node cluster in QEMU. It runs the first of two releases, which both carry the site.
type emulatedNode struct {
	*qemutest.VM
	k           kubectl
	first, next qemutest.Release
	manifest    manifest.Manifest // of the first release
	// The IDs are those of the first boot.
	bootID, clusterID string
}

// bootEmulatedNode returns once the node is Ready. nextEdition is the site's edition in the second release, or empty if
// the test needs none.
func bootEmulatedNode(t *testing.T, nextEdition string, options ...qemutest.Option) *emulatedNode {
	t.Helper()
	kube, err := payload.Builder{Source: ".."}.KubernetesVersion(*kubeMinor)
	require.NoError(t, err)
	withDeadRTC(t)
	site := buildSite(t, qemutest.Board(t).Arch)
	release := func(revision, edition string) qemutest.Release {
		flags := slices.Concat(flag.Args(), site.flags(t, edition))
		r := qemutest.Release{Version: kube.String() + revision, Kube: *kubeMinor, Flags: flags}
		r.File(t) // Build it now, while the CPUs are free.
		return r
	}
	n := &emulatedNode{first: release("", "first")}
	if nextEdition != "" {
		n.next = release("-r1", nextEdition)
	}
	manifest, err := image.Peek(t.Context(), n.first.File(t))
	require.NoError(t, err)
	n.manifest = *manifest

	options = append(options, qemutest.Config("monok8s.yaml", nodeConfig), qemutest.Timeout(upgradeTimeout))
	n.VM = qemutest.Boot(t, n.first, options...)
	t.Log(n.WaitFor("edge-1 is Ready")) // The console shows how long each step took.
	n.k = newKubectl(t, n.VM, n.Kubeconfig())
	n.bootID = n.k.get(t, "node/edge-1", ".status.nodeInfo.bootID")
	n.clusterID = n.k.get(t, "namespace/kube-system", ".metadata.uid")
	return n
}

// savedPage is what the site keeps in its volume.
const savedPage = "written-before-the-upgrade"

// awaitPage fetches a path of the site from another pod, through DNS and a Service.
func (n *emulatedNode) awaitPage(path, want string) {
	n.k.awaitOutput(want, "exec", "deploy/client", "--", "/site", "get", "http://web.default.svc.cluster.local."+path)
}

// awaitConfigMaps waits until the site's ConfigMaps are those in want, a list of NAME=EDITION.
func (n *emulatedNode) awaitConfigMaps(want string) {
	const nameAndEdition = `jsonpath={range .items[*]}{.metadata.name}={.data.edition} {end}`
	n.k.awaitOutput(want, "get", "configmaps", "-l", "app=web", "-o", nameAndEdition)
}

// checkFirstBoot also stores the data that checkUpgraded looks for.
func (n *emulatedNode) checkFirstBoot() {
	k := n.k
	n.Case("the node is Ready, with what its config says", func(t *testing.T) {
		assert.Equal(t, "True", k.get(t, "node/edge-1", `.status.conditions[?(@.type=="Ready")].status`))
		runtime, _, _ := strings.Cut(k.get(t, "node/edge-1", ".status.nodeInfo.containerRuntimeVersion"), "://")
		assert.Equal(t, map[string]string{"containerd": "containerd", "crio": "cri-o"}[n.manifest.Runtime], runtime)
		assert.Equal(t, n.first.Version, k.get(t, "node/edge-1", ".status.nodeInfo.kubeletVersion"))
		assert.Equal(t, "shelf 2, left", k.get(t, "node/edge-1", `.metadata.annotations.example\.com/rack`))
		k.awaitOutput("node/edge-1", "get", "nodes", "-o", "name", "-l",
			"node-role.kubernetes.io/gateway,topology.kubernetes.io/zone=basement,monok8s.io/control-agent=true")
		mirror := k.run(t, "", "get", "-n", "kube-system", "monoksconfig/edge-1", "-o", "yaml")
		assert.Contains(t, mirror, "RunKubeadmInit")
		assert.NotContains(t, mirror+n.Run("ctl logs kubeadm")+n.Run("ctl logs agent"), "0123456789abcdef")
	})

	n.Case("the kernel's limits fit many pods", func(t *testing.T) {
		assert.Equal(t, "8192", n.Shell("cat /proc/sys/fs/inotify/max_user_instances"))
	})

	n.Case("with a dead RTC, the cluster is formed at the release's build time", func(t *testing.T) {
		assert.Equal(t, "2010-01-01", n.Shell("cat /sys/class/rtc/rtc0/date"))
		assert.GreaterOrEqual(t, k.get(t, "namespace/kube-system", ".metadata.creationTimestamp"), n.manifest.BuildTime)
	})

	n.Case("the release's own workload runs, with no kubectl apply", func(*testing.T) {
		n.awaitConfigMaps("retired=first settings=first")
		n.Eventually(func() error { // It starts meanwhile.
			_, err := k.try(hoarder, "apply", "-f", "-")
			return err
		})
		k.awaitOutput("first", "exec", "deploy/web", "--", "/site", "get", "http://127.0.0.1:8080/edition")
	})

	n.Case("a pod reaches a service by its name", func(t *testing.T) {
		k.run(t, "", "create", "configmap", "users-own", "--from-literal", "word=from-before")
		k.awaitOutput("", "exec", "deploy/web", "--", "/site", "write", "/www/page", savedPage)
		n.awaitPage("/page", savedPage)
	})

	n.Case("a pod that writes past its claim gets an error, and the node stays well", func(t *testing.T) {
		k.awaitOutput("", "exec", "hoarder", "--", "/site", "fill", "/data/fits", "4")
		_, err := k.try("", "exec", "hoarder", "--", "/site", "fill", "/data/more", "8")
		assert.ErrorContains(t, err, "disk quota exceeded")
		k.run(t, "", "patch", "pvc/hoard", "--patch", `{"spec": {"resources": {"requests": {"storage": "16Mi"}}}}`)
		k.awaitOutput("", "exec", "hoarder", "--", "/site", "fill", "/data/more", "8")
		assert.Empty(t, n.Status().Faults)
	})

	n.Case("the kernel enforces the pod's policy", func(t *testing.T) {
		web := k.get(t, "service/web", ".spec.clusterIP") + ":80"
		k.awaitOutput("", "exec", "deploy/client", "--", "/site", "reach", web)
		_, err := k.try("", "exec", "hoarder", "--", "/site", "reach", web)
		assert.ErrorContains(t, err, "i/o timeout")
	})

	n.Case("kubectl top and an autoscaler get real figures", func(t *testing.T) {
		var out string
		n.Eventually(func() (err error) {
			out, err = k.try("", "top", "pods", "--namespace=kube-system", "--selector=component=kube-apiserver",
				"--no-headers")
			return err
		})
		assert.Regexp(t, `^kube-apiserver-edge-1 +[1-9]\d*m +[1-9]\d\dMi$`, out)
		nodes := k.run(t, "", "top", "nodes", "--no-headers")
		assert.Regexp(t, `^edge-1 +[1-9]\d*m +\d+% +[1-9]\d{2,3}Mi +\d+%$`, nodes)
		t.Logf("%s\n%s", out, nodes)
		k.awaitOutput("True", "get", "hpa/client", "-o", `jsonpath={.status.conditions[?(@.type=="ScalingActive")].status}`)
		k.run(t, "", "delete", "pod/hoarder", "hpa/client", "--wait=false")
	})
}

// hoarder is a pod with a small claim, which its policy isolates. The autoscaler is for the site's client.
const hoarder = `apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: client}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: client}
  maxReplicas: 2
  metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: hoard}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 8Mi}}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: hoarder}
spec: {podSelector: {matchLabels: {app: hoarder}}, policyTypes: [Egress]}
---
apiVersion: v1
kind: Pod
metadata: {name: hoarder, labels: {app: hoarder}}
spec:
  containers:
    - name: hoarder
      image: registry.example.test/shop/site:1
      args: [wait]
      volumeMounts: [{name: data, mountPath: /data}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: hoard}}]
`

// checkUpgraded checks that the node has rebooted into the second release, with the same cluster and data.
func (n *emulatedNode) checkUpgraded(t *testing.T) {
	t.Helper()
	report := n.Status()
	assert.Equal(t, []string{"B", n.next.Version}, []string{report.Slot, report.Version})
	assert.EqualValues(t, "B", n.BootState().Committed)
	assert.NotEqual(t, n.bootID, n.k.get(t, "node/edge-1", ".status.nodeInfo.bootID"))
	assert.Equal(t, n.clusterID, n.k.get(t, "namespace/kube-system", ".metadata.uid"))
	assert.Equal(t, "from-before", n.k.get(t, "configmap/users-own", ".data.word"))
	n.awaitPage("/page", savedPage)
}

// withDeadRTC starts guests' clocks at 2010. It also dates releases now: a node starts its clock at the build time,
// and with an old one the host would find the node's certificates expired.
func withDeadRTC(t *testing.T) {
	name := map[string]string{"arm64": "qemu-system-aarch64", "amd64": "qemu-system-x86_64"}[qemutest.Board(t).Arch]
	program, err := exec.LookPath(name)
	require.NoError(t, err)
	dir := t.TempDir()
	wrapper := "#!/bin/sh\nexec " + program + ` "$@" -rtc base=2010-01-01`
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(wrapper), 0o755))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Setenv("SOURCE_DATE_EPOCH", fmt.Sprint(time.Now().Unix()))
}
