//go:build e2e && soak

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/status"
)

// smallEtcdQuota is a kubeadmPatch. Its hole is for more settings.
const smallEtcdQuota = `{kind: ClusterConfiguration, %s
	etcd: {local: {extraArgs: [{name: quota-backend-bytes, value: "33554432"}]}}}`

// kubeadmPatch returns the spec of a config patch with smallEtcdQuota, and any flag of the API server.
func kubeadmPatch(apiServerFlag string) string {
	var more string
	if name, value, found := strings.Cut(apiServerFlag, "="); found {
		more = fmt.Sprintf("apiServer: {extraArgs: [{name: %s, value: %q}]},", name, value)
	}
	return fmt.Sprintf("{kubeadmPatch: %q}", strings.Join(strings.Fields(fmt.Sprintf(smallEtcdQuota, more)), " "))
}

const namespacesNeedATeam = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: team-label}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}
  validations:
    - {expression: "has(object.metadata.labels) && 'team' in object.metadata.labels", message: it needs a team}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: team-label}
spec: {policyName: team-label, validationActions: [Deny]}
`

func TestSoakLifeOfALoneNode(t *testing.T) {
	first, next := firstRelease(t), revisedRelease(t)
	t.Parallel()
	c := bootLone(t, first)
	c.awaitSite("first")

	c.Case("a load balancer may use the node", func(t *testing.T) {
		assert.NotContains(t, getObject[corev1.Node](t, c.k, "node/"+c.Name).Labels, corev1.LabelNodeExcludeBalancers)
	})

	c.Case("the cluster's DNS follows the nameservers", func(t *testing.T) {
		patchConfig(c.Node, "{network: {dnsNameservers: [192.0.2.54]}}")
		c.Within(time.Minute, func() error {
			_, err := c.Try(`set -- $(pidof coredns); test $# -gt 0 || exit
				for pid; do grep 192.0.2.54 /proc/$pid/root/etc/resolv.conf || exit; done`)
			return err
		})
		c.awaitSite("first")
	})

	c.Case("a pod gets a disk that comes late", c.checkLateDisk)

	c.Case("a frozen kubelet is restarted within two minutes", func(t *testing.T) {
		frozen := pidOf(t, c.Node, "kubelet")
		c.Shell(fmt.Sprint("kill -STOP ", frozen))
		c.Within(2*time.Minute, func() error {
			_, err := c.Try(fmt.Sprintf("! test -e /proc/%d && pidof kubelet", frozen))
			return err
		})
		c.awaitEvent(status.ServiceRestarted)
	})

	c.Case("a deleted Node comes back", func(t *testing.T) {
		subnet := c.k.get(t, "node/"+c.Name, ".spec.podCIDR")
		before := pidOf(t, c.Node, "etcd")
		c.k.run(t, "", "delete", "node", c.Name)
		c.k.awaitOutput(subnet+" True", "get", "node", c.Name, "-o",
			`jsonpath={.spec.podCIDR} {.status.conditions[?(@.type=="Ready")].status}`)
		c.awaitEvent(status.NodeRestored)
		c.WaitForReady()
		c.awaitSite("first")
		assert.Equal(t, before, pidOf(t, c.Node, "etcd"), "the kubelet has kept its pods")
	})

	c.Case("etcd and the API server take new flags", func(t *testing.T) {
		changeSettings(kubeadmPatch("event-ttl=3h"), c.Node)
		assert.Contains(t, c.Shell("cat /proc/$(pidof kube-apiserver)/cmdline"), "--event-ttl=3h")
		assert.Regexp(t, "(?s)event-ttl.*quota-backend-bytes|quota-backend-bytes.*event-ttl", c.kubeadmConfig(t))
	})

	c.Case("a full etcd takes writes again once objects are deleted", func(t *testing.T) {
		fillEtcd(t, c.k, c.Node)
		c.Shell("ctl etcd snapshot /tmp/while-full.tar.zst")
		emptyEtcd(c.k)
		c.Eventually(func() error {
			_, err := c.k.try("", "create", "configmap", "after-the-alarm")
			return err
		})
		c.awaitEvent(status.EtcdDefragmented)
	})

	c.Case("a download waits for a server that sends a page", func(t *testing.T) {
		served := filepath.Join(t.TempDir(), "release.img.zst")
		require.NoError(t, os.WriteFile(served, []byte("<html>Sign in"), 0o644))
		c.k.run(t, namespacesNeedATeam, "apply", "-f", "-")
		c.k.order(t, "next", next.Version, c.network.Serve(served), next.Checksum(t))
		awaitFault(c.Node, status.AreaUpgrade, "an HTML page")

		c.k.run(t, "", "delete", "clusterrolebinding", "kubeadm:cluster-admins")
		replaceFile(t, served, next.File(t))
		c.WaitUntil(func(report status.Report) bool { return report.Slot == "B" })
	})

	c.Case("the upgrade ends, without the admins' binding and under a policy for Namespaces", func(t *testing.T) {
		c.WaitUntil(func(report status.Report) bool { return report.UpgradePhase == "committed" && report.Booted() })
		assert.Equal(t, next.Version, c.Status().Version)
	})
}

// The outage is longer than the 50 s for which the controller manager waits for a node's heartbeat.
func TestSoakLifeWithoutTheAPIServerForAMinuteLeavesPodsReady(t *testing.T) {
	first := firstRelease(t)
	t.Parallel()
	c := bootLone(t, first)
	c.awaitSite("first")
	// A pod that was there before the new node was Ready has such an event already.
	const notReady = "--field-selector=reason=NodeNotReady"
	c.k.run(t, "", "delete", "events", "--all-namespaces", notReady)

	const manifest = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	c.Shell(fmt.Sprintf("mv %s /tmp/away; kill -KILL %d", manifest, pidOf(t, c.Node, "kube-apiserver")))
	time.Sleep(time.Minute)
	c.Shell("cp /tmp/away " + manifest)

	c.k.awaitOutput("deployment.apps/client scaled", "scale", "deploy/client", "--replicas=2")
	c.k.awaitOutput("2", "get", "deploy/client", "-o", "jsonpath={.status.readyReplicas}")
	// A pod's status keeps no trace, because the kubelet puts back its own.
	assert.Empty(t, c.k.run(t, "", "get", "events", "--all-namespaces", notReady, "-o", "name"))
	c.WaitForReady()
}

func patchLine(spec string) string {
	return "echo '{apiVersion: monok8s.io/v1alpha1, kind: MonoKSConfig, spec: " + spec + "}' >/tmp/patch.yaml; " +
		"ctl config patch /tmp/patch.yaml"
}

func patchConfig(node *nstest.Node, spec string) { node.Shell(patchLine(spec)) }

const podOnExtraDisk = `apiVersion: v1
kind: Pod
metadata: {name: writer}
spec:
  volumes: [{name: d, hostPath: {path: /mnt/d}}]
  containers:
    - {name: main, image: "registry.example.test/shop/site:1", args: [wait], volumeMounts: [{name: d, mountPath: /d}]}
`

func (c *lone) checkLateDisk(t *testing.T) {
	numbers := loopDisk(t, "")
	c.Shell("mknod /dev/unplugged b " + numbers + "; /sbin/mke2fs -q -t ext4 -L late /dev/unplugged")
	patchConfig(c.Node, "{disks: [{device: /dev/disk/by-label/late, mountPoint: /mnt/d}]}")
	awaitShell(c.Node, "there is no ext4", "ctl status")
	c.k.run(t, podOnExtraDisk, "apply", "-f", "-")
	c.k.awaitOutput("Running", "get", "pod/writer", "-o", "jsonpath={.status.phase}")
	write := []string{"exec", "writer", "--", "/site", "write", "/d/page", "kept"}
	_, err := c.k.try("", write...)
	require.ErrorContains(t, err, "read-only")

	c.Shell("mv /dev/unplugged /dev/loop" + strings.Fields(numbers)[1])
	c.k.awaitOutput("", write...)
	assert.Equal(t, "kept", c.Shell("cat /mnt/d/page"))
	c.k.run(t, "", "delete", "pod/writer")
	patchConfig(c.Node, "{disks: null}")
}

func awaitFault(node *nstest.Node, area status.Area, text string) {
	node.WaitUntil(func(report status.Report) bool {
		return slices.ContainsFunc(report.Faults, func(f status.Fault) bool {
			return f.Area == area && strings.Contains(f.Detail, text)
		})
	})
}

// tryWrongFlag returns once the node has undone the flag. Until then, it may report the same crash as another fault.
func tryWrongFlag(node *nstest.Node) {
	patchConfig(node, kubeadmPatch("no-such-flag=1"))
	awaitFault(node, status.AreaAPI, "was undone: kube-apiserver keeps stopping: Error: unknown flag: --no-such-flag")
}

func (c *lone) awaitEvent(reason status.Reason) {
	awaitObject(c.k, "events --field-selector=reason="+string(reason), func(events corev1.EventList) error {
		if len(events.Items) == 0 {
			return errors.New("there is no event " + string(reason))
		}
		return nil
	})
}

const settingsChanged = "The control plane runs with its new settings"

// changeSettings patches the configs of control planes at the same time, and waits until each has followed.
func changeSettings(spec string, nodes ...*nstest.Node) {
	var before []int
	for _, node := range nodes {
		before = append(before, strings.Count(node.Console(), settingsChanged))
		patchConfig(node, spec)
	}
	for i, node := range nodes {
		await(node, "the new settings", func() bool { return strings.Count(node.Console(), settingsChanged) > before[i] })
	}
}

func replaceFile(t *testing.T, path, with string) {
	require.NoError(t, os.Symlink(with, path+".new"))
	require.NoError(t, os.Rename(path+".new", path))
}
