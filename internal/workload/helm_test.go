package workload

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/command"
)

func chartWith(more files) files {
	chart := files{"Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n"}
	maps.Copy(chart, more)
	return chart
}

func hook(name, events string) string {
	return pod(name) + "  annotations: {helm.sh/hook: '" + events + "'}\n"
}

func crd(kind, scope string) string {
	return doc("apiextensions.k8s.io/v1", "CustomResourceDefinition", kind) +
		"spec: {group: example.com, scope: " + scope + ", names: {kind: " + kind + "}}\n"
}

func renderedNames(t *testing.T, chart files, o HelmOptions) []string {
	set, err := load(t, Source{Path: chartWith(chart).write(t), Helm: o})
	require.NoError(t, err)
	return slices.Collect(maps.Keys(manifestsOf(set)))
}

func TestChartIsRenderedWithItsValuesAsAFolderOrAnArchive(t *testing.T) {
	dir := chartWith(files{
		"values.yaml": "a: chart\nb: chart\nc: chart\n",
		"templates/config.yaml": doc("v1", "ConfigMap", "{{ .Release.Name }}") +
			"data: {text: '{{ .Values.a }} {{ .Values.b }} {{ .Values.c }} {{ .Capabilities.KubeVersion }}'}\n" +
			"x: {big: 9007199254740993, mode: 0644, word: 'yes'}\n",
		"templates/pod.yaml": pod("web") + "spec: {containers: [{image: app}]}\n",
	}).write(t)
	values := files{"first.yaml": "b: first\nc: first\n", "a,b.yaml": "c: second\n"}.write(t)
	_, err := command.Run(t.Context(), "helm", "package", dir, "--destination", values)
	require.NoError(t, err)
	t.Chdir(values)
	for _, path := range []string{dir, "app-1.0.0.tgz"} {
		set, err := load(t, Source{Path: path, Helm: HelmOptions{Name: "mine", Values: []string{"first.yaml", "a,b.yaml"}}})
		require.NoError(t, err)
		config := manifestsOf(set)["ConfigMap default/mine"]
		assert.Contains(t, config, `"text":"chart first second v1.36.3"`)
		assert.Contains(t, config, `{"big":9007199254740993,"mode":420,"word":"yes"}`)
		require.Len(t, set.Images(), 1)
		// Helm 4 leaves a blank line after each part, and Helm 3 doesn't.
		assert.Regexp(t, `^app/templates/pod.yaml \(rendered\):1[12]$`, filepath.ToSlash(set.Images()[0].Place))
	}
}

func TestChartsDefaultsDontComeFromTheUsersEnvironment(t *testing.T) {
	t.Setenv("HELM_NAMESPACE", "other")
	chart := files{"templates/a.yaml": pod("{{ .Release.Name }}-{{ .Release.Namespace }}")}
	assert.Equal(t, []string{"Pod default/app-default"}, renderedNames(t, chart, HelmOptions{}))
}

func TestChartsObjectsLandInItsNamespace(t *testing.T) {
	const item = "{apiVersion: v1, kind: Pod, metadata: {name: item}}"
	chart := files{
		"crds/crds.yaml":           crd("Wide", "Cluster") + "---\n" + crd("Local", "Namespaced"),
		"charts/sub/Chart.yaml":    "apiVersion: v2\nname: sub\nversion: 1.0.0\n",
		"charts/sub/crds/too.yaml": crd("Wide", "Cluster"),
		"templates/pods.yaml":      pod("bare") + "---\n" + pod("placed") + "  namespace: other\n",
		"templates/list.yaml":      "apiVersion: v1\nkind: List\nitems: [" + item + "]",
		"templates/role.yaml":      doc("rbac.authorization.k8s.io/v1", "ClusterRole", "role"),
		"templates/custom.yaml":    doc("example.com/v1", "Wide", "a") + "---\n" + doc("example.com/v1", "Local", "a"),
	}
	want := []string{
		"Namespace shop", "CustomResourceDefinition Wide", "CustomResourceDefinition Local", "Pod shop/bare",
		"Pod other/placed", "Pod shop/item", "ClusterRole role", "Wide a", "Local shop/a",
	}
	assert.ElementsMatch(t, want, renderedNames(t, chart, HelmOptions{Namespace: "shop"}))

	chart["templates/namespace.yaml"] = doc("v1", "Namespace", "shop") + "  labels: {from: chart}\n"
	assert.ElementsMatch(t, want, renderedNames(t, chart, HelmOptions{Namespace: "shop"}))
}

func TestOnlyHooksOfAnInstallOrAnUpgradeAreKept(t *testing.T) {
	chart := files{
		"templates/unnamed.yaml": strings.Replace(hook("a", "test"), "name:", "generateName:", 1),
		"templates/both.yaml":    hook("both", "pre-rollback, Post-Upgrade"),
	}
	for _, event := range slices.Concat(installEvents,
		[]string{"test", "test-success", "pre-delete", "post-delete", "pre-rollback", "post-rollback"}) {
		chart["templates/"+event+".yaml"] = hook(event, event)
	}
	assert.ElementsMatch(t, []string{
		"Pod default/pre-install", "Pod default/post-install", "Pod default/pre-upgrade", "Pod default/post-upgrade",
		"Pod default/both",
	}, renderedNames(t, chart, HelmOptions{}))
}

func FuzzNodeReadsWhatAChartRenders(f *testing.F) {
	const source = "---\n# Source: app/templates/a.yaml\n"
	f.Add([]byte(source + pod("a") + source + hook("b", "test") + source + crd("Wide", "Cluster")))
	f.Add([]byte(source + "kind: List\nitems: [{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: b}}]\n"))
	f.Fuzz(func(t *testing.T, output []byte) {
		objects, err := chartObjects(output)
		if err == nil {
			objects, err = inNamespace(objects, "shop")
		}
		if err != nil {
			return
		}
		set, err := setOf(objects, "helm.json")
		if err != nil || strings.Contains(string(set.Files["helm.json"]), `\ufffd`) { // That character has two spellings.
			return
		}
		onNode := Set{Files: map[string][]byte{}}
		require.NoError(t, onNode.addFile("helm.json", "helm.json", set.Files["helm.json"]))
		require.Equal(t, manifestsOf(set), manifestsOf(onNode))
	})
}
