//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/upgrade"
	"monok8s.io/monok8s/upgrade/agent"
	"monok8s.io/monok8s/upgrade/turn"
)

// apiPod is on the node w0. Nothing here would stop it, so it has no grace period.
const apiPod = `---
apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {app: %[1]s}, ownerReferences: [%[2]s]}
spec: {nodeName: w0, terminationGracePeriodSeconds: 0, containers: [{name: main, image: none}]}
`

func apiTo(desired string) v1alpha1.OSUpgradeSpec {
	return v1alpha1.OSUpgradeSpec{
		DesiredVersion: desired, Catalog: &v1alpha1.CatalogSource{Inline: apiCatalog("http://192.0.2.1/", "v1.36.3")},
	}
}

// readyNode does for a node what the controller manager would.
func (c *apiCluster) readyNode(t *testing.T, name string) apiNode {
	n := c.node(t, name, "v1.36.3")
	c.admin.mustKubectl(t, "taint", "node", name, "node.kubernetes.io/not-ready-")
	if strings.HasPrefix(name, "cp") {
		c.admin.mustKubectl(t, "label", "node", name, kube.LabelControlPlane+"=")
	}
	return n
}

func (c *apiCluster) awaitOutput(t *testing.T, want string, args ...string) {
	t.Helper()
	apiWait(t, func(context.Context) error {
		out, err := c.admin.kubectl(t, "", args...)
		if err == nil && out != want {
			err = fmt.Errorf("kubectl %s printed %q, not %q", args, out, want)
		}
		return err
	})
}

func (c *apiCluster) awaitCordons(t *testing.T, want string) {
	t.Helper()
	c.awaitOutput(t, want, "get", "nodes", "--field-selector=spec.unschedulable=true",
		"-o", "jsonpath={.items[*].metadata.name}")
}

func TestAPITurns(t *testing.T) {
	c := apiStart(t)
	stopController := c.startController()

	t.Run("a budget that never allows an eviction halts the rollout, and is named", func(t *testing.T) {
		n, _ := c.readyNode(t, "w0"), c.readyNode(t, "w1")
		c.admin.mustKubectl(t, "create", "serviceaccount", "default")
		owner := func(kind string) string {
			return "{apiVersion: apps/v1, kind: " + kind + ", name: x, uid: x, controller: true}"
		}
		_, err := c.admin.kubectl(t,
			fmt.Sprintf(apiPod, "db", owner("StatefulSet"))+fmt.Sprintf(apiPod, "web", owner("ReplicaSet"))+
				fmt.Sprintf(apiPod, "daemon", owner("DaemonSet"))+fmt.Sprintf(apiPod, "bare", ""), "create", "-f", "-")
		require.NoError(t, err)
		c.admin.mustKubectl(t, "patch", "pod", "db", "--subresource=status", "-p",
			`{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`)
		c.admin.mustKubectl(t, "create", "pdb", "keep-db", "--selector=app=db", "--min-available=1")
		c.admin.mustKubectl(t, "patch", "pdb", "keep-db", "--subresource=status", "-p",
			`{"status": {"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1}}`)
		c.upgrade(t, "blocked", apiTo("stable"))
		n.report("blocked", v1alpha1.ProgressStaged, "")
		c.await(t, "blocked", v1alpha1.UpgradeRollingOut, "w0 is draining: pod default/db can't be evicted")
		c.awaitCordons(t, "w0")

		c.admin.mustKubectl(t, "patch", "osu", "blocked", "--type=merge", "-p", `{"spec":{"drainTimeout":"1s"}}`)
		assert.Regexp(t, "default/db .*keep-db",
			c.await(t, "blocked", v1alpha1.UpgradeFailed, "its drain had not finished").Status.Message)
		c.awaitCordons(t, "")
		c.awaitOutput(t, "bare daemon db", "get", "pods", "-o", "jsonpath={.items[*].metadata.name}")

		c.admin.mustKubectl(t, "delete", "pdb", "keep-db")
		c.admin.mustKubectl(t, "patch", "osu", "blocked", "--type=merge", "-p", `{"spec":{"retry":1,"drainTimeout":"10m"}}`)
		n.hop("blocked")
		c.awaitOutput(t, "bare daemon", "get", "pods", "-o", "jsonpath={.items[*].metadata.name}")
		c.awaitCordons(t, "")
	})

	t.Run("no second control plane goes while the first is upgrading for an object that is gone", func(t *testing.T) {
		first, second, _ := c.readyNode(t, "cp1"), c.readyNode(t, "cp2"), c.readyNode(t, "cp3")
		c.upgrade(t, "again", apiTo("latest"))
		first.report("again", v1alpha1.ProgressStaged, "")
		first.report("again", v1alpha1.ProgressRebooting, "")
		require.NoError(t, first.Annotate(t.Context(), first.name, kube.Annotations{turn.Upgrading: "true"}))

		stopController()
		c.admin.mustKubectl(t, "delete", "osu,osup", "--all")
		_, err := c.admin.Upgrades("default").Create(t.Context(),
			&v1alpha1.OSUpgrade{ObjectMeta: metav1.ObjectMeta{Name: "again"}, Spec: apiTo("latest")}, metav1.CreateOptions{})
		require.NoError(t, err)
		stopController = c.startController()
		second.report("again", v1alpha1.ProgressStaged, "")
		c.await(t, "again", v1alpha1.UpgradeRollingOut, "cp2 waits for the turn of cp1 to end")
		c.awaitCordons(t, "cp1")

		first.setVersion("v1.37.2")
		require.NoError(t, first.Annotate(t.Context(), first.name, kube.Annotations{turn.Upgrading: ""}))
		second.report("again", v1alpha1.ProgressRebooting, "")
		c.awaitCordons(t, "cp2")
		c.admin.mustKubectl(t, "patch", "osu", "again", "--type=merge", "-p", `{"spec":{"paused":true}}`)
		second.commit("again")
		c.awaitCordons(t, "")
	})

	t.Run("the controller keeps fields that it doesn't know", func(t *testing.T) {
		n := c.readyNode(t, "future")
		c.admin.mustKubectl(t, "patch", "crd", "osupgradeprogresses.monok8s.io", "--type=json", "-p",
			`[{"op": "add", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/fromTheFuture",
				"value": {"type": "string"}}]`)
		c.upgrade(t, "later", apiTo("stable"))
		name := n.report("later", v1alpha1.ProgressDownloading, "").Name
		c.awaitOutput(t, "kept", "patch", "osup", name, "--type=merge", "-p", `{"spec":{"fromTheFuture":"kept"}}`,
			"-o", "jsonpath={.spec.fromTheFuture}")
		c.admin.mustKubectl(t, "patch", "osu", "later", "--type=merge", "-p", `{"spec":{"flashProfile":"safe"}}`)
		c.awaitOutput(t, "safe kept", "get", "osup", name, "-o", "jsonpath={.spec.flashProfile} {.spec.fromTheFuture}")
	})

	t.Run("an agent watches only its own progress objects", func(t *testing.T) {
		n, _ := c.readyNode(t, "own"), c.readyNode(t, "other")
		config, err := kube.ReadKubeconfig(n.kubeconfig)
		require.NoError(t, err)
		reads := new(apiReads)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			reads.next = next
			return reads
		})
		client, err := kube.New(config)
		require.NoError(t, err)
		upgradeAgent := agent.Agent{
			Updater: upgrade.Updater{Root: t.TempDir()}, Client: client, Node: n.name, TakesOrders: true,
		}
		stop := apiBackground(func(ctx context.Context) { assert.NoError(t, upgradeAgent.Run(ctx)) })
		defer stop()
		c.upgrade(t, "slotless", apiTo("stable"))
		c.await(t, "slotless", v1alpha1.UpgradeRejected, "own refused v1.36.3-r1: upgrades are off")
		stop()
		assert.Equal(t, []string{"/apis/monok8s.io/v1alpha1/osupgradeprogresses spec.nodeName=own"},
			slices.Compact(reads.seen))
	})
}

// apiReads notes the path and field selector of each GET.
type apiReads struct {
	next http.RoundTripper
	mu   sync.Mutex
	seen []string
}

func (r *apiReads) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		r.mu.Lock()
		r.seen = append(r.seen, request.URL.Path+" "+request.URL.Query().Get("fieldSelector"))
		r.mu.Unlock()
	}
	return r.next.RoundTrip(request)
}
