package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/config"
)

var update = flag.Bool("update", false, "write the manual's generated pages")

const referenceHead = "# Commands\n\nMade from `ctl`'s own help by `make generate`. " +
	"The exit status is 0 for success, 1 for failure and 2 for wrong usage. Results go to\n" +
	"standard output, and progress and errors to standard error. " +
	"A command marked * is for a node, and runs from a workstation [with `--node`](../how-to/remote.md).\n"

var cell = strings.NewReplacer("|", `\|`, "<", `\<`, "\n", " ").Replace

func describe(cmd *cobra.Command) (text string) {
	if cmd.Hidden {
		return ""
	}
	for _, child := range cmd.Commands() {
		text += describe(child)
	}
	if cmd.HasSubCommands() {
		return text
	}
	mark := ""
	if _, ok := nodeCommands[strings.TrimPrefix(cmd.CommandPath(), "ctl ")]; ok {
		mark = " *"
	}
	text = fmt.Sprintf("\n### `%s %s`%s\n\n%s.\n", cmd.Parent().CommandPath(), cmd.Use, mark, cmd.Short)
	head := "\n| Flag | Default | Meaning |\n|---|---|---|\n"
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		kind, usage := pflag.UnquoteUsage(f)
		fallback := map[bool]string{true: "`" + f.DefValue +
			"`"}[!strings.Contains(" false 0 0s [] ", " "+f.DefValue+" ") && f.DefValue != ""]
		if !f.Hidden {
			text, head = text+fmt.Sprintf("%s| `%s` | %s | %s |\n", head,
				strings.TrimSpace("--"+f.Name+" "+strings.ToUpper(kind)), fallback, cell(usage)), ""
		}
	})
	return text
}

func TestTheReferenceOfCommandsIsUpToDate(t *testing.T) {
	checkGenerated(t, "commands.md", referenceHead+describe(newRoot()))
}

func checkGenerated(t *testing.T, page, want string) {
	file := "../../docs/reference/" + page
	if *update {
		require.NoError(t, os.WriteFile(file, []byte(want), 0o644))
	}
	got, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Equal(t, want, string(got), "run make generate")
}

// blocks returns the manual's fenced blocks of one language, by page.
func blocks(t *testing.T, language string) map[string][]string {
	pages, err := filepath.Glob("../../docs/*/*.md")
	require.NoError(t, err)
	found := map[string][]string{}
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)\n *```").FindAllSubmatch(text, -1) {
			found[page] = append(found[page], string(match[1]))
		}
	}
	require.NotEmpty(t, found)
	return found
}

func TestEveryCommandInTheManualHasItsFlagsAndArguments(t *testing.T) {
	lines, count := regexp.MustCompile(`(?m)^ *(?:sudo )?(?:\./|out/)?ctl ([^|#>&\n]*)`), 0
	for page, texts := range blocks(t, "sh") {
		for _, line := range lines.FindAllStringSubmatch(strings.ReplaceAll(strings.Join(texts, "\n"), "\\\n", ""), -1) {
			_, args, _ := forNode(regexp.MustCompile(`"[^"]*"|\S+`).FindAllString(line[1], -1))
			cmd, rest, err := newRoot().Find(args)
			if count++; assert.NoError(t, errors.Join(err, cmd.ParseFlags(rest)), "%s: %s", page, line[0]) {
				assert.False(t, cmd.HasSubCommands(), "%s: %s", page, line[0])
				assert.NoError(t, errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags()),
					"%s: %s", page, line[0])
			}
		}
	}
	assert.Greater(t, count, 20)
}

func TestEveryConfigInTheManualIsGood(t *testing.T) {
	for _, page := range []string{"machine", "network"} {
		texts := blocks(t, "yaml")["../../docs/reference/"+page+".md"]
		require.NotEmpty(t, texts)
		for _, text := range texts {
			_, err := config.Load(config.File{Name: page + ".yaml", Data: []byte(text)})
			assert.NoError(t, err)
		}
	}
}

// schema is the part of a CRD's that the reference shows.
type schema struct {
	Type, Description string
	Properties        map[string]schema
	Items             *schema
}

func (s schema) rows(path string) (text string) {
	if s.Items != nil {
		return s.Items.rows(path + "[]")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		field := s.Properties[name]
		text += fmt.Sprintf("| `%s.%s` | %s | %s |\n", path, name, cmp.Or(field.Type, "any"), cell(field.Description))
		if name != "conditions" && name != "nodeSelector" { // Those are Kubernetes' own.
			text += field.rows(path + "." + name)
		}
	}
	return text
}

func TestTheReferenceOfKindsIsUpToDate(t *testing.T) {
	want := "# Kinds\n\nMade from the CRDs by `make generate`. All three are `monok8s.io/v1alpha1`, and namespaced. " +
		"[config.md](config.md) has a `MonoKSConfig`'s spec.\n"
	files, err := filepath.Glob("../../api/v1alpha1/manifests/crds/*.yaml")
	require.NoError(t, err)
	require.Len(t, files, 3)
	for _, file := range files {
		var crd struct {
			Spec struct {
				Names    struct{ Kind string }
				Versions []struct {
					Schema struct{ OpenAPIV3Schema schema }
				}
			}
		}
		text, err := os.ReadFile(file)
		require.NoError(t, errors.Join(err, yaml.Unmarshal(text, &crd)))
		kind, root := crd.Spec.Names.Kind, crd.Spec.Versions[0].Schema.OpenAPIV3Schema
		want += fmt.Sprintf("\n## %s\n\n%s\n\n| Field | Type | Meaning |\n|---|---|---|\n", kind, root.Description)
		if kind != "MonoKSConfig" {
			want += root.Properties["spec"].rows("spec")
		}
		want += root.Properties["status"].rows("status")
	}
	checkGenerated(t, "kinds.md", want)
}
