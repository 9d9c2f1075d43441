package yamlfile

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestValuesStayAsTyped(t *testing.T) {
	document, err := Parse([]byte("---\n---\n[1.10, no, &a ~, *a]\n---\n# The end.\n"))
	require.NoError(t, err)
	items := document.Content[0].Content
	assert.Equal(t, "1.10 no", items[0].Value+" "+items[1].Value)
	assert.False(t, IsNull(items[1]))
	assert.True(t, IsNull(items[3]))
	assert.Same(t, items[2], Resolve(items[3]))

	document, err = Parse([]byte("# Only a comment.\n"))
	require.NoError(t, err)
	assert.Nil(t, document)
}

func TestBothReadersExplainASyntaxErrorInTheSameWay(t *testing.T) {
	for text, want := range map[string]string{
		"a:\n  b: 1\n\tc: 2\n":   `^line 3: .* not tabs`,
		"a:\n  b: 1\n\n c: 2\n":  `^line 4: .* check the indentation`,
		"```yaml\na: 1\n```\n":   `^line 1: .* the pasted text`,
		"a:\u00a01\nb: 2\n":      `^line 2: .* no-break space`,
		"a: 1\nb: \x01\n":        `^line 2: .* invisible character`,
		"a: 1\nb: *hunter2\n":    `^line 2: not valid YAML \(unknown alias\)`,
		"a: 1\n...\nb: 2\n":      `^line 3: .* "---"`,
		"---\n---\n\na: b: c\n#": `^line 4: not valid YAML`,

		strings.Repeat("#\n", maxSearched) + "a: b: c\n":     `^line 65537: not valid YAML`,
		strings.Repeat("#\n", maxSearched) + "a: *hunter2\n": `^not valid YAML \(unknown alias\)`,
	} {
		_, parseErr := Parse([]byte(text))
		_, manifestsErr := Manifests([]byte(text))
		for _, err := range []error{parseErr, manifestsErr} {
			require.Error(t, err, want)
			assert.Regexp(t, want, err.Error())
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestAFormatCanGiveItsOwnAdvice(t *testing.T) {
	_, err := Parse([]byte("a: 1\nB=2\nc: 3\n"), Hint{regexp.MustCompile(`=`), "use a colon"})
	assert.ErrorContains(t, err, "; use a colon")
}

func TestASecondDocumentAndAnEndlessAliasAreRefused(t *testing.T) {
	_, err := Parse([]byte("a: 1\n---\nb: 2\n"))
	assert.ErrorContains(t, err, "line 3: a second YAML document")
	_, err = Parse([]byte("a: &loop [*loop]"))
	assert.ErrorContains(t, err, "nested too deeply")
}

func TestManifestsAreTheSameInYAMLAndJSON(t *testing.T) {
	want := []Manifest{{[]byte(`{"a":true,"b":420}`), 1}, {[]byte(`{"c":"x"}`), 4}}
	for _, stream := range []string{"b: 0644\na: yes\n---\nc: x\n---\n", "{\"b\": 420,\n\"a\": true}\n\n{\"c\": \"x\"}"} {
		got, err := Manifests([]byte(stream))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := Manifests([]byte("a: 1\n---\nb: 1\nb: 2\n"))
	assert.ErrorContains(t, err, `line 4: mapping key "b" already defined at line 3`)
}
