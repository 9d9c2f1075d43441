//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/upgrade/turn"
)

// No controller runs here, so nothing fetches the samples' URLs.
func TestAPIAdmission(t *testing.T) {
	c := apiStart(t)
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	inline := v1alpha1.OSUpgradeSpec{DesiredVersion: "stable", Catalog: &v1alpha1.CatalogSource{Inline: "images: []"}}
	upgrade := &v1alpha1.OSUpgrade{ObjectMeta: metav1.ObjectMeta{Name: "up"}, Spec: inline}

	t.Run("the samples pass a dry run", func(t *testing.T) {
		out := c.admin.mustKubectl(t, "apply", "--dry-run=server", "-f", "testdata/api/control-plane.yaml",
			"-f", "testdata/api/upgrades.yaml")
		assert.Equal(t, 4, strings.Count(out, "created (server dry run)"), out)
	})

	t.Run("a second boot writes only what is wrong", func(t *testing.T) {
		config, err := kube.ReadKubeconfig(c.admin.kubeconfig)
		require.NoError(t, err)
		var writes []string
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return apiTransport(func(r *http.Request) (*http.Response, error) {
				if r.Method != http.MethodGet {
					writes = append(writes, path.Base(r.URL.Path))
				}
				return next.RoundTrip(r)
			})
		})
		client, err := kube.New(config)
		require.NoError(t, err)
		require.NoError(t, client.Apply(t.Context(), v1alpha1.Manifests()))
		assert.Empty(t, writes)

		c.admin.mustKubectl(t, "patch", "clusterrole", "monok8s:node", "--type=json",
			"-p", `[{"op": "remove", "path": "/rules/0/verbs/0"}]`)
		require.NoError(t, client.Apply(t.Context(), v1alpha1.Manifests()))
		assert.Equal(t, []string{"monok8s:node"}, writes)
	})

	t.Run("a refusal by a policy or a webhook is told from any other", func(t *testing.T) {
		create := func(ctx context.Context, name string) error {
			_, err := c.admin.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, dryRun)
			return err
		}
		c.admin.mustKubectl(t, "apply", "-f", "testdata/api/rules.yaml")
		for _, name := range []string{"for-the-policy", "for-the-webhook"} {
			apiWait(t, func(ctx context.Context) error {
				if err := create(ctx, name); !kube.RefusedByRule(err) {
					return fmt.Errorf("want a rule's refusal, got %w", err)
				}
				return nil
			})
		}
		for _, name := range []string{"default", "Not a name"} {
			err := create(t.Context(), name)
			require.Error(t, err)
			assert.False(t, kube.RefusedByRule(err), err)
		}
	})

	t.Run("a fallback leaves a newer release's manifests alone", func(t *testing.T) {
		const crd, revision = "crd/osupgrades.monok8s.io", v1alpha1.AnnotationSchemaRevision + "=999"
		c.admin.mustKubectl(t, "annotate", "--overwrite", crd, revision)
		require.NoError(t, c.admin.Apply(t.Context(), v1alpha1.Manifests()))
		assert.Contains(t, c.admin.mustKubectl(t, "annotate", "--list", crd), revision)
	})

	t.Run("mistakes are refused with their cause", func(t *testing.T) {
		const catalog, stable = "catalog: {inline: x}", "desiredVersion: stable, catalog: {inline: x}"
		checksum := "checksum: " + strings.Repeat("a", 64)
		for spec, want := range map[string]string{
			catalog:                               "set desiredVersion",
			"desiredVersion: v1.36, " + catalog:   "write stable, latest, or a version",
			"desiredVersion: stable":              "set either catalog or imageURL",
			stable + ", version: latest":          "the two differ",
			stable + ", flashProfile: turbo":      "Unsupported value",
			stable + ", healthTimeout: 1d":        "write a duration",
			stable + ", maxUnavailable: 0":        "at least 1",
			stable + ", maxUnavailable: '5'":      "a percentage",
			stable + ", drainTimeout: 0s":         "at least 1s",
			stable + ", window: {start: '02:00'}": "go together",
			stable + ", window: {days: [Monday]}": "Unsupported value",
			stable + ", puased: true":             `unknown field "spec.puased"`,

			"version: stable, catalog: {inline: x, configMapRef: c}":        "set one of url, inline and configMapRef",
			"version: stable, catalog: {url: 'https://u:p@example.com/c'}":  "may not hold a user or password",
			"version: v1.36.3, imageURL: 'https://example.com/r'":           "imageURL and checksum go together",
			"version: v1.36.3, imageURL: /srv/r.img.zst, " + checksum:       "write an http:// or https:// URL",
			"version: latest, imageURL: 'https://example.com', " + checksum: "need a catalog",
		} {
			manifest := fmt.Sprintf("apiVersion: monok8s.io/v1alpha1\nkind: OSUpgrade\nmetadata: {name: up}\nspec: {%s}",
				spec)
			_, err := c.admin.kubectl(t, manifest, "create", "--dry-run=server", "-f", "-")
			assert.ErrorContains(t, err, want, spec)
		}
	})

	t.Run("a namespace's own admin can't upgrade nodes", func(t *testing.T) {
		c.admin.mustKubectl(t, "create", "rolebinding", "tenant", "--clusterrole=cluster-admin", "--user=tenant")
		c.admin.mustKubectl(t, "create", "clusterrolebinding", "operator", "--clusterrole=cluster-admin", "--user=operator")
		tenant, operator := c.user("tenant"), c.user("operator")
		apiRefused(t, "in all namespaces", func(ctx context.Context) error {
			_, err := tenant.Upgrades("default").Create(ctx, upgrade, dryRun)
			return err
		})
		var created *v1alpha1.OSUpgrade
		apiWait(t, func(ctx context.Context) (err error) {
			created, err = operator.Upgrades("default").Create(ctx, upgrade, metav1.CreateOptions{})
			return err
		})
		_, err := tenant.Upgrades("default").UpdateStatus(t.Context(), created, metav1.UpdateOptions{})
		assert.ErrorContains(t, err, "in all namespaces")
		assert.ErrorContains(t, tenant.Upgrades("default").Delete(t.Context(), "up", metav1.DeleteOptions{}),
			"in all namespaces")

		collector := c.user("system:serviceaccount:kube-system:generic-garbage-collector")
		assert.NoError(t, collector.Upgrades("default").Delete(t.Context(), "up", metav1.DeleteOptions{}))
	})

	t.Run("a node writes only its own status and mirror", func(t *testing.T) {
		a, b := c.node(t, "a", "v1.36.3"), c.node(t, "b", "v1.36.3")
		asController := c.user(v1alpha1.ControllerUser)
		progress, err := asController.Progresses("default").Create(t.Context(), &v1alpha1.OSUpgradeProgress{
			ObjectMeta: metav1.ObjectMeta{Name: "up-a"},
			Spec: v1alpha1.OSUpgradeProgressSpec{
				NodeName: "a", SourceRef: v1alpha1.SourceRef{Name: "up", Namespace: "default", UID: "1"},
			},
		}, metav1.CreateOptions{})
		require.NoError(t, err)
		progress.Status.Phase = v1alpha1.ProgressStaged
		apiRefused(t, "a node may write only", func(ctx context.Context) error {
			_, err := b.Progresses("default").UpdateStatus(ctx, progress, metav1.UpdateOptions{DryRun: dryRun.DryRun})
			return err
		})
		_, err = b.Configs("kube-system").UpdateStatus(t.Context(), a.mirror(), metav1.UpdateOptions{})
		assert.ErrorContains(t, err, "a node may write only")
		_, err = b.Configs("kube-system").Create(t.Context(),
			&v1alpha1.MonoKSConfig{ObjectMeta: metav1.ObjectMeta{Name: "c"}}, dryRun)
		assert.ErrorContains(t, err, "a node may write only")
		_, err = a.Progresses("default").Update(t.Context(), progress, metav1.UpdateOptions{})
		assert.True(t, apierrors.IsForbidden(err), err)
		_, err = a.Upgrades("default").Create(t.Context(), upgrade, dryRun)
		assert.True(t, apierrors.IsForbidden(err), err)

		_, err = a.Progresses("default").UpdateStatus(t.Context(), progress, metav1.UpdateOptions{})
		assert.NoError(t, err)
		assert.NoError(t, a.Apply(t.Context(),
			[]byte("apiVersion: monok8s.io/v1alpha1\nkind: MonoKSConfig\nmetadata: {name: a, namespace: default}")))
	})

	t.Run("a node can't edit the controller's records on its Node", func(t *testing.T) {
		n := c.node(t, "forger", "v1.36.3")
		for _, key := range []string{v1alpha1.AnnotationTaints, string(turn.Marked)} {
			for _, subresource := range [][]string{nil, {"status"}} {
				apiRefused(t, "are the controller's", func(ctx context.Context) error {
					patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "{}"}}}`, key)
					_, err := n.Nodes().Patch(ctx, n.name, types.MergePatchType, patch,
						metav1.PatchOptions{DryRun: dryRun.DryRun}, subresource...)
					return err
				})
			}
		}
		assert.ErrorContains(t, n.Annotate(t.Context(), n.name, kube.Annotations{turn.RemoveMember: "cp-2"}),
			"may only clear")
		require.NoError(t, c.admin.Annotate(t.Context(), n.name, kube.Annotations{turn.RemoveMember: "cp-2"}))
		assert.NoError(t, n.Annotate(t.Context(), n.name, kube.Annotations{turn.Upgrading: "true"}))
		assert.NoError(t, n.Annotate(t.Context(), n.name, kube.Annotations{turn.RemoveMember: ""}))
	})

	t.Run("the controller has only the verbs it needs", func(t *testing.T) {
		controller := c.user(v1alpha1.ControllerUser)
		_, err := controller.Upgrades("default").Create(t.Context(), upgrade, dryRun)
		assert.True(t, apierrors.IsForbidden(err), err)
		_, err = controller.Get(t.Context(), "/api/v1/secrets")
		assert.True(t, apierrors.IsForbidden(err), err)
	})
}

// apiRefused waits for a refusal, since a new policy takes a moment to load.
func apiRefused(t *testing.T, words string, try func(context.Context) error) {
	t.Helper()
	apiWait(t, func(ctx context.Context) error {
		if err := try(ctx); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), words) {
			return fmt.Errorf("want a refusal with %q, got %w", words, err)
		}
		return nil
	})
}
