package workload

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type files map[string]string

func (f files) read(t *testing.T) (Set, error) { return Read(f.write(t)) }

// write returns a new folder with the files.
func (f files) write(t *testing.T) string {
	dir := t.TempDir()
	for name, text := range f {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

func (f files) objects(t *testing.T) []object {
	set, err := f.read(t)
	require.NoError(t, err)
	return set.inOrder()
}

func doc(apiVersion, kind, name string) string {
	return "apiVersion: " + apiVersion + "\nkind: " + kind + "\nmetadata:\n  name: " + name + "\n"
}

func pod(name string) string { return doc("v1", "Pod", name) }

func jsonPod(name string) string {
	return "{\n\t\"apiVersion\": \"v1\", \"kind\": \"Pod\", \"metadata\": {\"name\": \"" + name + "\"}\n}\n"
}

func TestFilesAreReadInOrderWithNamespacesAndCRDsFirst(t *testing.T) {
	var names []string
	for _, o := range (files{
		"10.yaml":  "# A comment.\n---\n" + pod("a") + "...\n--- # Another.\n---\n" + pod("b") + "---",
		"20/x.YML": "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Pod, metadata: {name: c}}\n",
		"30.json":  jsonPod("d") + jsonPod("e"),
		"40.yaml": doc("apiextensions.k8s.io/v1", "CustomResourceDefinition", "crd") +
			"---\n" + doc("v1", "Namespace", "ns"),
		"50.yaml":     "# " + strings.Repeat("long\n# ", 200_000) + "\n" + pod("f"),
		"README.md":   "Not a manifest.",
		"._10.yaml":   "\x00\x05",
		".git/x.json": "[]",
	}).objects(t) {
		names = append(names, o.Name)
	}
	assert.Equal(t, []string{"ns", "crd", "a", "b", "c", "d", "e", "f"}, names)
}

func TestHowAFileIsSavedDoesntChangeTheSet(t *testing.T) {
	text := pod("a") + "---\n" + doc("v1", "ConfigMap", "b") + "data:\n  rule: |\n    é {{ .Values.x }}\n    ---\n"
	windows := "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
	var wide []byte
	for _, unit := range utf16.Encode([]rune(windows)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	asJSON := jsonPod("a") + `{"metadata": {"name": "b"}, "kind": "ConfigMap", "apiVersion": "v1", ` +
		`"data": {"rule": "\u00e9 {{ .Values.x }}\n---\n"}}`
	want := inventory{}.toward(files{"a.yaml": text}.objects(t))
	require.Len(t, want.Objects, 2)
	for _, saved := range []string{windows, string(wide), "# Why.\n\n" + text, asJSON} {
		assert.Equal(t, want, inventory{}.toward(files{"b.yml": saved}.objects(t)))
	}
}

func TestValuesAreThoseOfKubectl(t *testing.T) {
	o := files{"a.yaml": pod("a") +
		"x: &x {mode: 0644, tty: yes, big: 9007199254740993}\nspec: {<<: *x, mode: 0600}\n"}.objects(t)[0]
	prepared, err := prepare(o.JSON, false)
	require.NoError(t, err)
	assert.Contains(t, string(prepared), `"spec":{"big":9007199254740993,"mode":384,"tty":true}`)
}

func TestMistakesAreRefusedWithTheirPlace(t *testing.T) {
	first := pod("a") + "---\n"
	for pattern, f := range map[string]files{
		`a.yaml: line 7: not valid YAML`:                 {"a.yaml": first + "kind: Pod\nname: a: b\n"},
		`a.yaml: the document at line 6: it needs`:       {"a.yaml": first + "kind: Pod\n"},
		`a.yaml: line 10: .*"apiVersion" already.*"---"`: {"a.yaml": first + pod("b") + pod("c")},
		`line 6: .* "---" between objects`:               {"a.yaml": pod("a") + "...\n" + pod("b")},
		`line 1: item 1: it is not a Kubernetes object`:  {"a.yaml": "kind: List\nitems: [a]\n"},
		`line 1: .* quote numbers`:                       {"a.yaml": pod("a") + "  labels: {version: 1.0}\n"},
		`"../a" can't be the name`:                       {"a.yaml": pod("../a")},
		`"a/b/c" is neither`:                             {"a.yaml": doc("a/b/c", "Pod", "a")},
		`a.json: line 2: invalid character`:              {"a.json": "{\n\"kind\": \"Pod\" \"a\"}"},
		`a.yaml: line 5: .* save the file as UTF-8`:      {"a.yaml": pod("a") + "# \xe9\n"},
		`b.yaml:1: Pod default/a is also at .*a.json:1`: {
			"a.json": jsonPod("a"), "b.yaml": pod("a") + "  namespace: default\n",
		},
		`a.yaml:6: Thing a is also at .*a.yaml:1`: {"a.yaml": doc("example.com/v1", "Thing", "a") +
			"---\n" + doc("example.com/v2", "Thing", "a")},
		`kustomization.yaml: .*kubectl kustomize`:         {"kustomization.yaml": "resources: []"},
		`Chart.yaml: .*helm template`:                     {"app/Chart.yaml": "name: app"},
		`a.yaml: .* if this is a template.*helm template`: {"a.yaml": pod("{{ .Release.Name }}")},
		`line 1 is a Helm template`:                       {"a.yaml": pod(`"{{ .Release.Name }}"`)},
		`line 5: .* not tabs`:                             {"a.yaml": pod("a") + "\tnamespace: b\n"},
		`line 1: .* the pasted text`:                      {"a.yaml": "```yaml\n" + pod("a")},
		`b.yaml: the file is empty`:                       {"a.yaml": pod("a"), "b.yaml": "\n"},
		`choose another name`:                             {"a.yaml": doc("v1", "ConfigMap", inventoryName)},
	} {
		if _, err := f.read(t); assert.Error(t, err, pattern) {
			assert.Regexp(t, pattern, err.Error())
		}
	}
}
