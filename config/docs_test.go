package config

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
)

func manual(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("../docs/reference/config.md")
	require.NoError(t, err)
	return string(text)
}

func apiPaths(prefix string, t reflect.Type) (paths []string) {
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.Type.Kind() == reflect.Struct {
			paths = append(paths, apiPaths(prefix+name+".", f.Type)...)
		} else {
			paths = append(paths, prefix+name)
		}
	}
	return paths
}

func TestEveryFieldOfTheAPIIsRead(t *testing.T) {
	var paths []string
	keys := map[string]bool{}
	for _, f := range newLoader().fields {
		paths, keys[f.envKey()] = append(paths, f.path), true
	}
	want := append(apiPaths("spec.", reflect.TypeFor[v1alpha1.MonoKSConfigSpec]()), "metadata.name", "metadata.namespace")
	assert.ElementsMatch(t, want, paths)
	assert.Len(t, keys, len(paths), "two fields share an env key")
}

func TestManualHasEveryFieldWithItsKeyAndDefault(t *testing.T) {
	var want, got []string
	for _, f := range fieldsOf(load(t)) {
		key, fallback := f.envKey(), f.fallback
		switch {
		case f.yamlOnly:
			key = ""
		case f.flag != nil:
			fallback = strconv.FormatBool(*f.flag)
		case f.optional != nil && *f.optional != nil:
			fallback = strconv.FormatBool(**f.optional)
		}
		want = append(want, fmt.Sprint([]string{f.path, key, fallback}))
	}
	// A default in words depends on the machine, so Load leaves it empty.
	row := regexp.MustCompile("(?m)^\\| `(.+?)` \\| (?:`(\\w+)` )?\\| (?:`(.+?)`)?")
	for _, match := range row.FindAllStringSubmatch(manual(t), -1) {
		got = append(got, fmt.Sprint(match[1:]))
	}
	assert.ElementsMatch(t, want, got)
}

func TestManualsExamplesAreTrue(t *testing.T) {
	blocks := map[string][]string{}
	for _, match := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)\n```").FindAllStringSubmatch(manual(t), -1) {
		blocks[match[1]] = append(blocks[match[1]], match[2])
	}
	for _, text := range blocks["yaml"] {
		load(t, yamlFile(text))
	}
	assert.Equal(t, load(t, yamlFile(blocks["yaml"][0])), load(t, envFile(blocks["env"][0])))
	assert.Equal(t, blocks["text"][0],
		refusal(t, yamlFile("\nspec:\n  nodeNmae: a\n  network:\n    managementCIDR: 192.0.2.10")))
}

func TestStarterSetsNothingAndShowsEverything(t *testing.T) {
	assert.Equal(t, load(t), load(t, yamlFile(Starter)))

	uncommented := regexp.MustCompile(`(?m)^( +)#(\w|  )`).ReplaceAllString(Starter, "$1$2")
	_, warnings, err := Check(yamlFile(uncommented))
	require.NoError(t, err)
	assert.Empty(t, warnings)
	for _, f := range newLoader().fields {
		assert.Contains(t, uncommented, "  "+lastName(f.path)+":")
		assert.Contains(t, uncommented, f.fallback)
	}
}
