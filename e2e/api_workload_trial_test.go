//go:build e2e

package e2e

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/workload"
)

func (b *apiBoots) try(oldReleaseUndoes bool, manifests ...string) (trial workload.Trial, err error) {
	err = b.with(manifests, func(m workload.Manifests) (err error) {
		trial, err = m.Try(b.t.Context(), workload.TryOptions{OldReleaseUndoes: oldReleaseUndoes})
		return err
	})
	return trial, err
}

// content returns the names, specs and data of the namespace's objects.
func (b *apiBoots) content() string {
	b.t.Helper()
	lines := strings.Split(b.kubectl("get", "configmaps,secrets,deployments,services,jobs", "-o",
		`jsonpath={range .items[*]}{.kind}/{.metadata.name} {.metadata.labels} {.spec} {.data}{"\n"}{end}`), "\n")
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool {
		return strings.HasPrefix(line, "ConfigMap/monok8s-manifests ") && !strings.Contains(line, "trial")
	}), "\n")
}

func apiWorker(name, rest string) string {
	return apiObject("apps/v1", "Deployment", name, `spec: {selector: {matchLabels: {app: a}}, template: {
  metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: example.com/a, `+rest+`}]}}}`)
}

func apiNodePort(name string) string {
	return apiObject("v1", "Service", name, "spec: {type: NodePort, ports: [{port: 80, nodePort: 30777}]}")
}

func TestAPIManifestsOnTrial(t *testing.T) {
	story := apiStories(t)
	secret := func(value string) string { return apiObject("v1", "Secret", "key", "stringData: {key: "+value+"}") }
	first := []string{
		apiWorker("web", "env: [{name: A, value: a}, {name: B, value: b}]"), apiWorker("old", "args: [a]"),
		apiConfigMap("same", "a"), secret("one"),
	}
	second := []string{
		apiWorker("web", "args: [new], ports: [{containerPort: 80}], env: [{name: B, value: c}]"),
		apiConfigMap("same", "a"), secret("two"), apiConfigMap("new", "b"), apiConfigMap("found", "b"),
	}

	story("a fallback restores what the trial changed", func(t *testing.T, b *apiBoots) {
		b.mustBoot(first...)
		b.kubectl("create", "configmap", "found", "--from-literal=key=mine", "--from-literal=other=mine")
		b.kubectl("scale", "deployment/old", "--replicas=3")
		b.kubectl("set", "image", "deployment/web", "a=example.com/by-hand")
		before := b.content()

		trial, err := b.try(true, second...)
		require.NoError(t, err)
		assert.Len(t, trial.Changed, 3)
		assert.Equal(t, "0", b.get("deployment/old", ".spec.replicas"), "it is stopped, and not deleted")
		assert.Equal(t, "new c", b.get("deployment/web", "..args[0]} {..env[*].value"))
		b.mustBoot(first...)
		assert.Equal(t, before, b.content())
	})

	story("a power cut after any write", func(t *testing.T, b *apiBoots) {
		second := second[:4]
		b.mustBoot(second...)
		after := b.content()
		b.mustBoot(first...)
		before := b.content()
		for cut := 1; ; cut++ {
			b.cutAfter = cut
			_, tried := b.try(true, second...)
			undone := b.boot(first...)
			b.cutAfter = 0
			b.mustBoot(first...)
			require.Equal(t, before, b.content(), "after %d writes and a fallback", cut)

			b.cutAfter = cut
			_, _ = b.try(true, second...)
			b.cutAfter = 0
			_, err := b.try(true, second...)
			require.NoError(t, err)
			b.mustBoot(second...)
			require.Equal(t, after, b.content(), "after %d writes and a commit", cut)
			b.mustBoot(first...)
			if tried == nil && undone == nil {
				assert.Greater(t, cut, 10)
				return
			}
		}
	})

	story("a refused object fails it at once", func(t *testing.T, b *apiBoots) {
		b.mustBoot(first...)
		before := b.content()
		for _, refused := range []string{apiObject("v1", "ConfigMap", "typo", "dtaa: {}"), apiJob(""),
			apiWorker("old", "workingDir: 7")} {
			release := []string{second[0], refused}
			err := b.with(release, func(m workload.Manifests) error { return m.Preflight(t.Context()) })
			assert.True(t, retry.IsPermanent(err), err)
			_, err = b.try(true, release...)
			assert.ErrorContains(t, err, "the API server refuses ")
			assert.True(t, retry.IsPermanent(err), err)
			b.mustBoot(first...)
			assert.Equal(t, before, b.content())
		}
	})

	story("what needs a deletion waits for the commit", func(t *testing.T, b *apiBoots) {
		b.mustBoot(apiJob("example.com/job:1"), apiNodePort("old"))
		release := []string{apiJob("example.com/job:2"), apiNodePort("new")}
		_, err := b.try(true, release...)
		require.NoError(t, err)
		assert.Equal(t, "migrate old example.com/job:1", b.get("jobs,services", ".items[*].metadata.name} {..image"))
		b.mustBoot(release...)
		assert.Equal(t, "migrate new example.com/job:2", b.get("jobs,services", ".items[*].metadata.name} {..image"))
	})

	story("what needs a changed kind waits", func(t *testing.T, b *apiBoots) {
		b.mustBoot(apiThings("v1"), apiThing("v1", "own"))
		release := []string{
			strings.ReplaceAll(apiThings("v1"), "{type: object}", "{type: object, properties: {size: {type: integer}}}"),
			apiThing("v1", "own") + "size: 3",
		}
		require.NoError(t, b.with(release, func(m workload.Manifests) error { return m.Preflight(t.Context()) }))
		_, err := b.try(true, release...)
		require.NoError(t, err)
		apiWait(t, func(context.Context) error { return b.boot(release...) })
		assert.Equal(t, "3", b.get("thing/own", ".size"))
	})

	story("a change that needs a new object to undo it", func(t *testing.T, b *apiBoots) {
		recreating := strings.Replace(first[0], "spec: {", "spec: {strategy: {type: Recreate}, ", 1)
		b.mustBoot(recreating)
		before := b.content()
		_, err := b.try(true, first[0])
		require.NoError(t, err)
		require.NoError(t, b.with(first[:1], func(m workload.Manifests) error {
			return m.Undo(t.Context(), workload.Failure{})
		}))
		assert.Equal(t, before, b.content())
	})

	story("an object that was refused before fails nothing", func(t *testing.T, b *apiBoots) {
		require.Error(t, b.boot(apiJob("")))
		_, err := b.try(true, apiJob(""), apiConfigMap("new", "b"))
		require.NoError(t, err)
		assert.Equal(t, "b", b.get("configmap/new", ".data.key"))
	})

	story("an older release gets only what it can undo", func(t *testing.T, b *apiBoots) {
		b.mustBoot(first...)
		b.kubectl("create", "configmap", "found")
		before := b.content()
		_, err := b.try(false, second...)
		require.ErrorIs(t, err, workload.ErrNoTrial)
		assert.Equal(t, before, b.content())
		_, err = b.try(false, second[:4]...)
		require.NoError(t, err)
	})

	story("an undo in a cluster is on record", func(t *testing.T, b *apiBoots) {
		b.mustBoot(first...)
		before, failure := b.content(), workload.Failure{Release: "v1.36.3-r1", Reason: "it crashed"}
		_, err := b.try(true, second...)
		require.NoError(t, err)
		require.NoError(t, b.with(second, func(m workload.Manifests) error {
			require.NoError(t, m.Undo(t.Context(), failure))
			state, err := m.State(t.Context())
			assert.Equal(t, workload.State{Failure: &failure}, state)
			return err
		}))
		assert.Equal(t, before, b.content())
	})
}
