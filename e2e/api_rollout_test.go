//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/upgrade/rollout"
)

// apiCatalog lists releases that nothing downloads, with base before each URL.
func apiCatalog(base, stable string) string {
	text := "stable: " + stable + "\nimages:\n"
	for _, v := range []string{"v1.36.1", "v1.36.3", "v1.36.3-r1", "v1.37.2"} {
		text += fmt.Sprintf("- {version: %s, url: '%s%[1]s.img.zst', checksum: 'sha256:%[3]s'}\n", v, base,
			strings.Repeat("a", 64))
	}
	return text
}

func (c *apiCluster) startController() (stop func()) {
	client := c.user(v1alpha1.ControllerUser).Client
	stop = apiBackground(func(ctx context.Context) {
		assert.NoError(c.t, rollout.Run(ctx, client, rollout.Options{Namespace: metav1.NamespaceSystem, Name: "built-in"}))
	})
	c.t.Cleanup(stop)
	return stop
}

// upgrade creates an OSUpgrade, which is deleted when the test ends.
func (c *apiCluster) upgrade(t *testing.T, name string, spec v1alpha1.OSUpgradeSpec) {
	upgrades := c.admin.Upgrades("default")
	_, err := upgrades.Create(t.Context(), &v1alpha1.OSUpgrade{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec},
		metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, upgrades.Delete(context.Background(), name, metav1.DeleteOptions{})) })
}

// await waits for a phase, with words in its message.
func (c *apiCluster) await(
	t *testing.T, name string, phase v1alpha1.UpgradePhase, words string,
) (upgrade *v1alpha1.OSUpgrade) {
	t.Helper()
	apiWait(t, func(ctx context.Context) (err error) {
		if upgrade, err = c.admin.Upgrades("default").Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		s := upgrade.Status
		if s.Phase != phase || !strings.Contains(s.Message, words) || s.ObservedGeneration != upgrade.Generation {
			return fmt.Errorf("%s is %s: %s", name, s.Phase, s.Message)
		}
		return nil
	})
	return upgrade
}

func TestAPIRollout(t *testing.T) {
	c := apiStart(t)
	stopController := c.startController()
	var served atomic.Value
	served.Store(apiCatalog("", "v1.36.3"))
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, served.Load())
	}))
	defer web.Close()
	text := apiCatalog(web.URL+"/", "v1.36.3")
	inline := func(desired string) v1alpha1.OSUpgradeSpec {
		return v1alpha1.OSUpgradeSpec{DesiredVersion: desired, Catalog: &v1alpha1.CatalogSource{Inline: text}}
	}

	t.Run("stable, latest and a version resolve", func(t *testing.T) {
		for desired, want := range map[string]string{
			"stable": "v1.36.3-r1", "latest": "v1.37.2", "v1.36.3": "v1.36.3-r1", "v1.36.3-r0": "v1.36.3",
		} {
			c.upgrade(t, desired, inline(desired))
			assert.Equal(t, want, c.await(t, desired, v1alpha1.UpgradePending, "no node").Status.ResolvedVersion)
		}
		c.upgrade(t, "absent", inline("v1.36.9"))
		c.await(t, "absent", v1alpha1.UpgradeRejected, "v1.36.9 is not in the catalog")
	})

	t.Run("a ConfigMap that comes late is noticed", func(t *testing.T) {
		c.upgrade(t, "mapped",
			v1alpha1.OSUpgradeSpec{DesiredVersion: "latest", Catalog: &v1alpha1.CatalogSource{ConfigMapRef: "releases"}})
		c.await(t, "mapped", v1alpha1.UpgradePending, `"releases" not found`)
		configMap := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: "releases"}, Data: map[string]string{"any.yml": text},
		}
		_, err := c.admin.ConfigMaps("default").Create(t.Context(), configMap, metav1.CreateOptions{})
		require.NoError(t, err)
		assert.Equal(t, "v1.37.2", c.await(t, "mapped", v1alpha1.UpgradePending, "no node").Status.ResolvedVersion)
	})

	t.Run("a downgrade is rejected", func(t *testing.T) {
		n := c.node(t, "new", "v1.36.3")
		c.upgrade(t, "down", inline("v1.36.1"))
		c.await(t, "down", v1alpha1.UpgradeRejected, "downgrade")
		assert.Nil(t, n.progress("down").Spec.Release)

		c.admin.mustKubectl(t, "patch", "osu", "down", "--type=merge", "-p", `{"spec":{"allowDowngrade":true}}`)
		assert.True(t, n.report("down", v1alpha1.ProgressFailed, "it was rolled back").Spec.AllowDowngrade)
		c.await(t, "down", v1alpha1.UpgradeFailed, "rolled back")

		c.admin.mustKubectl(t, "patch", "osu", "down", "--type=merge", "-p", `{"spec":{"retry":1}}`)
		assert.Equal(t, "v1.36.1", n.hop("down").Version)
		c.await(t, "down", v1alpha1.UpgradeCompleted, "")
	})

	t.Run("a node already at the version completes with no release", func(t *testing.T) {
		n := c.node(t, "there", "v1.36.3-r1")
		c.upgrade(t, "same", inline("stable"))
		c.await(t, "same", v1alpha1.UpgradeCompleted, "1 of 1")
		assert.Nil(t, n.progress("same").Spec.Release)
		assert.Equal(t, v1alpha1.ProgressCompleted, n.progress("same").Status.Phase)
	})

	t.Run("a wrong checksum fails with its cause, and an edit corrects it", func(t *testing.T) {
		n := c.node(t, "single", "v1.36.3")
		c.upgrade(t, "direct",
			v1alpha1.OSUpgradeSpec{Version: "v1.36.3-r1", ImageURL: web.URL + "/r1", Checksum: strings.Repeat("B", 64)})
		failed := n.report("direct", v1alpha1.ProgressFailed, "the checksum doesn't match")
		assert.Equal(t, "sha256:"+strings.Repeat("b", 64), failed.Spec.Release.Checksum)
		c.await(t, "direct", v1alpha1.UpgradeFailed, "single failed to upgrade to v1.36.3-r1: the checksum doesn't match")
		assert.Regexp(t, `NAME +DESIRED +RESOLVED +PHASE +TARGETS +OK +FAIL +AGE\n`+
			`direct +v1.36.3-r1 +v1.36.3-r1 +Failed +1 +0 +1 `, c.admin.mustKubectl(t, "get", "osu"))

		c.admin.mustKubectl(t, "patch", "osu", "direct", "--type=merge", "-p",
			fmt.Sprintf(`{"spec":{"checksum":%q}}`, strings.Repeat("c", 64)))
		assert.Equal(t, "sha256:"+strings.Repeat("c", 64), n.hop("direct").Checksum)
		c.await(t, "direct", v1alpha1.UpgradeCompleted, "")
	})

	t.Run("nodes take turns, and the older upgrade goes first", func(t *testing.T) {
		a, b := c.node(t, "a", "v1.35.3"), c.node(t, "b", "v1.35.3")
		c.upgrade(t, "first", inline("v1.36.1"))
		c.upgrade(t, "second", inline("latest"))
		c.await(t, "second", v1alpha1.UpgradePending, "waiting for the upgrade default/first")
		b.report("first", v1alpha1.ProgressStaged, "")
		b.report("first", v1alpha1.ProgressRebooting, "")
		a.report("first", v1alpha1.ProgressStaged, "")
		b.report("first", v1alpha1.ProgressVerifying, "")
		c.await(t, "first", v1alpha1.UpgradeRollingOut, "b is verifying")
		assert.False(t, a.progress("first").Spec.Turn)
		b.commit("first")
		a.hop("first")
		a.hop("second")
		b.hop("second")
		c.await(t, "second", v1alpha1.UpgradeCompleted, "2 of 2")
		c.await(t, "first", v1alpha1.UpgradeCompleted, "2 of 2")
	})

	t.Run("role labels follow the mirror", func(t *testing.T) {
		const role = "node-role.kubernetes.io/"
		n := c.node(t, "labelled", "v1.36.3")
		for _, want := range []string{"gateway", "storage"} {
			mirror := n.mirror()
			mirror.Spec.NodeLabels = map[string]string{role + want: "", role + "control-plane": "", role + "master": ""}
			_, err := n.Configs(mirror.Namespace).Update(t.Context(), mirror, metav1.UpdateOptions{})
			require.NoError(t, err)
			apiWait(t, func(context.Context) error {
				out, err := c.admin.kubectl(t, "", "get", "node", n.name, "--no-headers")
				if err == nil && strings.Fields(out)[2] != want {
					err = fmt.Errorf("want the one role %s: %s", want, out)
				}
				return err
			})
		}
	})

	t.Run("a rollout outlives the controller, the API server and its catalog", func(t *testing.T) {
		n := c.node(t, "lone", "v1.36.3")
		c.upgrade(t, "up", v1alpha1.OSUpgradeSpec{
			DesiredVersion: "stable", Catalog: &v1alpha1.CatalogSource{URL: web.URL + "/os/catalog.yaml"},
		})
		n.report("up", v1alpha1.ProgressStaged, "")
		n.report("up", v1alpha1.ProgressRebooting, "")
		c.await(t, "up", v1alpha1.UpgradeRollingOut, "lone is rebooting")
		served.Store(apiCatalog("", "v1.37.2"))

		// On a lone node the reboot takes both, and the controller is back first.
		stopController()
		c.stopServer()
		c.startController()
		c.startServer()
		n.report("up", v1alpha1.ProgressVerifying, "")
		c.await(t, "up", v1alpha1.UpgradeRollingOut, "lone is verifying")
		// Now the controller stays, and loses its watches.
		c.stopServer()
		c.startServer()

		assert.Equal(t, web.URL+"/os/v1.36.3-r1.img.zst", n.commit("up").URL)
		c.admin.mustKubectl(t, "wait", "osu/up", "--for=condition=Completed", "--timeout="+apiTimeout.String())
		assert.Regexp(t, `NODE +SOURCE +CURRENT +TARGET +PHASE +AGE\nup-lone-\w+ +lone +up +\S+ +v1.36.3-r1 +completed`,
			c.admin.mustKubectl(t, "get", "osup"))
		story := c.admin.mustKubectl(t, "describe", "osu", "up")
		for _, event := range []string{"Resolved", "Staging", "TurnGiven", "NodeUpgraded"} {
			assert.Regexp(t, `Normal +`+event+` `, story)
		}
	})
}
