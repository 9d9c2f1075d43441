package workload

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/version"
)

// load renders a source with the real kubectl or helm, and checks that a node would read the same objects.
func load(t *testing.T, source Source) (Set, error) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	source.Kubernetes = version.MustParse("v1.36.3")
	set, err := source.Load(t.Context())
	if err != nil {
		return set, err
	}
	inSlot := files{}
	for name, text := range set.Files {
		inSlot[name] = string(text)
	}
	onNode, err := inSlot.read(t)
	require.NoError(t, err)
	require.Equal(t, manifestsOf(set), manifestsOf(onNode))
	return set, nil
}

// manifestsOf returns each object's JSON by its name.
func manifestsOf(set Set) map[string]string {
	manifests := map[string]string{}
	for _, o := range set.objects {
		manifests[o.String()] = string(o.JSON)
	}
	return manifests
}

func TestKustomizationIsRendered(t *testing.T) {
	dir := files{
		"kustomization.yaml": "namespace: shop\nresources: [pod.yaml]\nimages: [{name: app, newTag: v2}]\n",
		"pod.yaml":           pod("web") + "spec: {containers: [{name: web, image: app}]}\n",
		"unused.yaml":        pod("unused"),
	}.write(t)
	set, err := load(t, Source{Path: dir})
	require.NoError(t, err)
	assert.Equal(t, 1, set.Len())
	assert.Equal(t, []ImageUse{{"app:v2", "Pod shop/web", dir + " (rendered):1"}}, set.Images())
}

func TestSourcesThatCantBeRenderedNameTheCause(t *testing.T) {
	chart, plain := chartWith(files{"templates/a.yaml": pod("a")}).write(t), files{"a.yaml": pod("a")}.write(t)
	template := func(text string) Source { return Source{Path: chartWith(files{"templates/a.yaml": text}).write(t)} }
	kustomization := func(text string) string { return files{"kustomization.yaml": text}.write(t) }
	for pattern, source := range map[string]Source{
		`rendering .*: kubectl: .*lost.yaml`:         {Path: kustomization("resources: [lost.yaml]")},
		`kustomize rendered no objects`:              {Path: kustomization("namespace: a\nresources: []")},
		`rendering .*: helm: .*set the host`:         template(`{{ required "set the host" .Values.host }}`),
		`helm template rendered no objects`:          template("{{ if .Values.on }}" + pod("a") + "{{ end }}"),
		`no objects to install`:                      template(hook("a", "test")),
		`a.yaml \(rendered\):3: Pod default/a still`: template(pod("a") + `spec: {x: '{{ "{{ .Values.x }}" }}'}`),
		`a.yaml \(rendered\): line 13: .*"kind"`:     template(pod("a") + "---\n" + pod("b") + "kind: Pod\n"),
		`Pod default/a is also at`:                   template(pod("a") + "---\n" + pod("a") + "spec: {}\n"),
		`rendering .*app.tgz: helm: `:                {Path: filepath.Join(files{"app.tgz": "text"}.write(t), "app.tgz")},
		`a.yaml is neither a folder nor`:             {Path: filepath.Join(plain, "a.yaml")},
		`both a Helm chart and a kustomization`:      {Path: chartWith(files{"kustomization.yaml": ""}).write(t)},
		`--helm-values: .*lost.yaml`:                 {Path: chart, Helm: HelmOptions{Values: []string{"lost.yaml"}}},
		`--helm-namespace "A" is not`:                {Path: chart, Helm: HelmOptions{Namespace: "A"}},
		`helm: .*release name`:                       {Path: chart, Helm: HelmOptions{Name: "--help"}},
		`need a Helm chart.* plain manifests`:        {Path: plain, Helm: HelmOptions{Name: "a"}},
		`need a Helm chart.* is a kustomization`:     {Path: kustomization(""), Helm: HelmOptions{Namespace: "a"}},
		`need a Helm chart.* none is given`:          {Helm: HelmOptions{Values: []string{"a.yaml"}}},
	} {
		if _, err := load(t, source); assert.Error(t, err, pattern) {
			assert.Regexp(t, pattern, err.Error())
		}
	}
}

func TestMissingProgramIsNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := load(t, Source{Path: chartWith(nil).write(t)})
	assert.ErrorContains(t, err, "is a Helm chart, and there is no helm on the PATH")
	_, err = load(t, Source{Path: files{"Kustomization": ""}.write(t)})
	assert.ErrorContains(t, err, "is a kustomization, and there is no kubectl on the PATH")
}
