//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/workload"
)

// apiBoots applies releases' manifests as a node's boots do, in a namespace of its own.
type apiBoots struct {
	t         *testing.T
	admin     apiUser
	namespace string
	// requests are the methods of the last boot's requests.
	requests []string
	// cutAfter is the number of writes that a boot gets through, if it is above zero.
	cutAfter int
}

type apiTransport func(*http.Request) (*http.Response, error)

func (f apiTransport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

var errPowerCut = errors.New("power cut")

// folder returns one with the manifests. Without any, the folder is missing.
func (b *apiBoots) folder(manifests []string) string {
	dir := filepath.Join(b.t.TempDir(), "manifests")
	if len(manifests) > 0 {
		require.NoError(b.t, os.Mkdir(dir, 0o755))
		text := strings.ReplaceAll(strings.Join(manifests, "\n---\n"), "NS", b.namespace)
		require.NoError(b.t, os.WriteFile(filepath.Join(dir, "app.yaml"), []byte(text), 0o644))
	}
	return dir
}

func (b *apiBoots) check(manifests ...string) []workload.Verdict {
	set, err := workload.Read(b.folder(manifests))
	require.NoError(b.t, err)
	verdicts, err := set.Check(b.t.Context(), b.admin.Client)
	require.NoError(b.t, err)
	return verdicts
}

func (b *apiBoots) boot(manifests ...string) error {
	return b.with(manifests, func(m workload.Manifests) error { return m.Apply(b.t.Context()) })
}

func (b *apiBoots) with(manifests []string, work func(workload.Manifests) error) error {
	dir := b.folder(manifests)
	config, err := clientcmd.BuildConfigFromFlags("", b.admin.kubeconfig)
	require.NoError(b.t, err)
	b.requests = nil
	writes := 0
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return apiTransport(func(r *http.Request) (*http.Response, error) {
			if b.cutAfter > 0 && writes == b.cutAfter {
				return nil, errPowerCut
			}
			b.requests = append(b.requests, r.Method)
			if r.Method != http.MethodGet {
				writes++
			}
			return next.RoundTrip(r)
		})
	})
	client, err := kube.New(config)
	require.NoError(b.t, err)
	return work(workload.Manifests{Client: client, Dir: dir, Namespace: b.namespace})
}

func (b *apiBoots) mustBoot(manifests ...string) {
	b.t.Helper()
	require.NoError(b.t, b.boot(manifests...))
}

func (b *apiBoots) kubectl(args ...string) string {
	b.t.Helper()
	return b.admin.mustKubectl(b.t, append(args, "--namespace", b.namespace)...)
}

func (b *apiBoots) get(object, field string) string {
	b.t.Helper()
	value := b.kubectl("get", object, "-o", "jsonpath={"+field+"}")
	require.NotEmpty(b.t, value, "%s has no %s", object, field)
	return value
}

func apiObject(apiVersion, kind, name, rest string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: NS}\n%s", apiVersion, kind, name, rest)
}

func apiConfigMap(name, value string) string {
	return apiObject("v1", "ConfigMap", name, "data: {key: "+value+"}")
}

func apiDeployment(image string) string {
	return apiObject("apps/v1", "Deployment", "web", `spec: {replicas: 1, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: "`+image+`"}]}}}`)
}

func apiJob(image string) string {
	return apiObject("batch/v1", "Job", "migrate",
		`spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: "`+image+`"}]}}}`)
}

// apiThings defines the kind Thing, of which one version is served.
func apiThings(version string) string {
	const format = "{name: %s, served: %t, storage: %[2]t, schema: {openAPIV3Schema: {type: object}}}"
	return apiObject("apiextensions.k8s.io/v1", "CustomResourceDefinition", "things.NS.example.com", fmt.Sprintf(
		"spec: {group: NS.example.com, scope: Namespaced, names: {kind: Thing, plural: things}, versions: [%s, %s]}",
		fmt.Sprintf(format, "v1", version == "v1"), fmt.Sprintf(format, "v2", version == "v2")))
}

func apiThing(version, name string) string {
	return apiObject("NS.example.com/"+version, "Thing", name, "")
}

// apiStories starts a server, and returns the function that runs a story in a namespace of its own.
func apiStories(t *testing.T) func(name string, tell func(*testing.T, *apiBoots)) {
	c := apiStart(t)
	return func(name string, tell func(*testing.T, *apiBoots)) {
		t.Run(name, func(t *testing.T) {
			b := &apiBoots{t: t, admin: c.admin, namespace: strings.ReplaceAll(name, " ", "-")}
			b.kubectl("create", "namespace", b.namespace)
			tell(t, b)
		})
	}
}

func TestAPIWorkload(t *testing.T) {
	story := apiStories(t)

	story("an ordinary boot is one read", func(t *testing.T, b *apiBoots) {
		b.mustBoot()
		assert.Equal(t, []string{"GET"}, b.requests)
		b.mustBoot(apiDeployment("example.com/web:1"))
		b.kubectl("scale", "deployment/web", "--replicas=3")
		b.mustBoot(apiDeployment("example.com/web:1"))
		assert.Equal(t, []string{"GET"}, b.requests)
		b.mustBoot(apiDeployment("example.com/web:2"))
		assert.Equal(t, "example.com/web:2", b.get("deployment/web", "..image"))
		assert.Equal(t, "1", b.get("deployment/web", ".spec.replicas"))
		b.mustBoot()
		assert.Empty(t, b.kubectl("get", "deployments,configmaps", "-o", "name"))
	})

	story("only what a release made is deleted", func(t *testing.T, b *apiBoots) {
		b.kubectl("create", "configmap", "found")
		b.mustBoot(apiConfigMap("found", "a"), apiConfigMap("taken", "a"), apiConfigMap("remade", "a"),
			apiConfigMap("made", "a"),
			"{apiVersion: v1, kind: Secret, metadata: {name: exported, namespace: NS-new, "+
				"uid: abc, resourceVersion: '7', managedFields: [{}]}}",
			apiObject("v1", "Namespace", "NS-new", ""),
			apiObject("v1", "PersistentVolumeClaim", "data",
				"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"),
			apiObject("rbac.authorization.k8s.io/v1", "ClusterRole", "NS", ""))
		role := b.get("clusterrole/"+b.namespace, ".metadata.uid")
		b.kubectl("annotate", "configmap/taken", "monok8s.io/created-by-release-")
		b.kubectl("delete", "configmap/remade")
		b.kubectl("create", "configmap", "remade")
		b.mustBoot("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NS}}")
		assert.Equal(t, "found monok8s-manifests remade taken", b.get("configmaps", "..metadata.name"))
		assert.Equal(t, role, b.get("clusterrole/"+b.namespace, ".metadata.uid"))
		var claim corev1.PersistentVolumeClaim
		require.NoError(t, json.Unmarshal([]byte(b.kubectl("get", "pvc/data", "-o", "json")), &claim))
		assert.Nil(t, claim.DeletionTimestamp)
		assert.Equal(t, "Active", b.get("namespace/"+b.namespace+"-new", ".status.phase"))
	})

	story("a check changes nothing", func(t *testing.T, b *apiBoots) {
		inNew := func(manifest string) string {
			return strings.ReplaceAll(manifest, "namespace: NS", "namespace: NS-new")
		}
		b.mustBoot(apiJob("example.com/job:1"))
		verdicts := b.check(
			inNew(apiDeployment("example.com/web:1")), inNew(apiObject("v1", "ConfigMap", "typo", "dtaa: {}")),
			apiJob("example.com/job:2"), apiThing("v1", "own"), apiThing("v3", "unknown"), apiThings("v1"),
			apiObject("v1", "ServiceAccount", "app", ""),
			apiObject("v1", "Pod", "bare", "spec: {serviceAccountName: app, containers: [{name: a, image: example.com/a}]}"),
			strings.ReplaceAll(apiConfigMap("lost", "a"), "NS", "nowhere"),
			"{apiVersion: v1, kind: Namespace, metadata: {name: NS-new}}")
		require.Len(t, verdicts, 10)
		want := map[string]string{
			"typo": `^error: .*unknown field "dtaa"`, "unknown": "^error: the server has no such kind",
			"lost": `^error: namespaces "nowhere" not found`,
			"own":  "^needs: CustomResourceDefinition", "bare": "^needs: ServiceAccount",
		}
		for _, v := range verdicts {
			got := "needs: " + v.Needs
			if v.Error != "" {
				got = "error: " + v.Error
			}
			assert.Regexp(t, cmp.Or(want[path.Base(v.Object)], "^needs: $"), got, v.Object)
		}
		assert.Equal(t, "example.com/job:1", b.get("job/migrate", "..image"))
		assert.Empty(t, b.kubectl("get", "namespace", b.namespace+"-new", "--ignore-not-found"))
		assert.Empty(t, b.kubectl("get", "deployments", "-A", "--field-selector=metadata.namespace=default", "-o", "name"))
	})

	story("a failure stops nothing else", func(t *testing.T, b *apiBoots) {
		release := []string{
			apiObject("v1", "ConfigMap", "typo", "dtaa: {}"), apiJob(""), apiDeployment("example.com/web:1"),
		}
		err := b.boot(release...)
		assert.ErrorContains(t, err, "ConfigMap "+b.namespace+"/typo (")
		assert.ErrorContains(t, err, "app.yaml:6): Job.batch")
		b.kubectl("scale", "deployment/web", "--replicas=3")
		assert.ErrorContains(t, b.boot(release...), "ConfigMap "+b.namespace+"/typo (")
		assert.Equal(t, "3", b.get("deployment/web", ".spec.replicas"))
	})

	story("what is immutable is replaced", func(t *testing.T, b *apiBoots) {
		pod := func(arg string) string {
			return apiObject("v1", "Pod", "bare", "spec: {containers: [{name: a, image: example.com/a, args: ["+arg+"]}]}")
		}
		account := apiObject("v1", "ServiceAccount", "default", "")
		b.mustBoot(account, apiJob("example.com/job:1"), pod("one"))
		b.mustBoot(account, apiJob("example.com/job:2"), pod("two"))
		assert.Equal(t, "two", b.get("pod/bare", ".spec.containers[0].args[0]"))
		assert.ErrorContains(t, b.boot(apiJob("")), "image: Required")
		assert.Equal(t, "example.com/job:2", b.get("job/migrate", "..image"))
	})

	story("an object on its way out is made again", func(t *testing.T, b *apiBoots) {
		b.mustBoot(apiConfigMap("slow", "a"))
		b.kubectl("patch", "configmap/slow", "-p", `{"metadata": {"finalizers": ["example.com/hold"]}}`)
		b.kubectl("delete", "configmap/slow", "--wait=false")
		done := make(chan error)
		go func() { done <- b.boot(apiConfigMap("slow", "b")) }()
		apiWait(t, func(ctx context.Context) error {
			inventory, err := b.admin.Get(ctx, "/api/v1/namespaces/"+b.namespace+"/configmaps/monok8s-manifests")
			if err == nil && !strings.Contains(string(inventory), `applied\":false`) {
				return errors.New("the boot is not waiting")
			}
			return err
		})
		b.kubectl("patch", "configmap/slow", "-p", `{"metadata": {"finalizers": null}}`)
		require.NoError(t, <-done)
		assert.Equal(t, "b", b.get("configmap/slow", ".data.key"))
	})

	story("kinds come and go", func(t *testing.T, b *apiBoots) {
		b.mustBoot(apiThing("v1", "kept"), apiThing("v1", "dropped"), apiThings("v1"))
		kept := b.get("thing/kept", ".metadata.uid")
		_, err := b.admin.kubectl(t, strings.ReplaceAll(apiThings("v2"), "NS", b.namespace), "apply", "--server-side",
			"--force-conflicts", "-f-")
		require.NoError(t, err)
		b.mustBoot(apiThing("v2", "kept"), apiThings("v2"))
		assert.Equal(t, kept, b.get("things.v2."+b.namespace+".example.com", "..metadata.uid"))
		b.kubectl("delete", "crd", "things."+b.namespace+".example.com")
		b.mustBoot()
		assert.Empty(t, b.kubectl("get", "configmaps", "-o", "name"))
	})

	story("a power cut after any write", func(t *testing.T, b *apiBoots) {
		first := []string{apiConfigMap("old", "a"), apiConfigMap("both", "a"), apiJob("example.com/job:1")}
		second := []string{apiConfigMap("both", "b"), apiJob("example.com/job:2"), apiConfigMap("new", "b")}
		for writes := 1; ; writes++ {
			// The next boot is of the same release, or of another.
			for want, next := range map[string][]string{
				"both monok8s-manifests new migrate b b example.com/job:2": second,
				"both monok8s-manifests old migrate a a example.com/job:1": first,
			} {
				b.mustBoot(first...)
				b.cutAfter = writes
				err := b.boot(second...)
				if err == nil {
					assert.Greater(t, writes, 5)
					return
				}
				require.ErrorIs(t, err, errPowerCut)
				b.cutAfter = 0
				b.mustBoot(next...)
				assert.Equal(t, want, b.get("configmaps,jobs", "..metadata.name} {..data.key} {..image"), "after %d writes",
					writes)
			}
		}
	})
}
