package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"

	"monok8s.io/monok8s/internal/textfile"
)

// parseYAML returns the root of the text's one document, or nil if it has none.
func parseYAML(text string) (*yaml.Node, error) {
	roots, err := documents(text)
	switch {
	case err != nil:
		return nil, explainSyntax(text, err)
	case len(roots) == 0:
		return nil, nil
	case len(roots) > 1:
		return nil, &textfile.LineError{Line: roots[1].Line, Cause: "a second YAML document starts here; the file must hold one " + kind}
	}
	// A file without aliases stays within this, however it is written.
	budget := 2 * textfile.MaxSize
	if !fits(roots[0], 0, &budget) {
		return nil, errors.New("the YAML is nested too deeply, or its aliases expand to too much; write the values out")
	}
	return roots[0], nil
}

// documents parses without decoding, which keeps each value as it was typed:
// 1.10 is not a number here, nor "no" a boolean. Empty documents are left out.
func documents(text string) (roots []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		if len(document.Content) > 0 && !isNull(document.Content[0]) {
			roots = append(roots, document.Content[0])
		}
	}
}

// fits spends the budget on n with its aliases expanded. The limit on depth
// ends an alias that contains itself.
func fits(n *yaml.Node, depth int, budget *int) bool {
	const maxDepth = 32
	n = resolve(n)
	if *budget -= 1 + len(n.Value); *budget < 0 || depth > maxDepth {
		return false
	}
	for _, child := range n.Content {
		if !fits(child, depth+1, budget) {
			return false
		}
	}
	return true
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

var (
	parserPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	tabIndent    = regexp.MustCompile(`^ *\t`)
	envLine      = regexp.MustCompile(`^\s*(export\s+)?` + envPrefix + `\w+=`)
)

const (
	adviceEnv  = "this line belongs in cluster.env; in YAML, write name: value"
	adviceNBSP = "there is a no-break space here or just above, as in text copied from a web page; type plain spaces"
)

// faultyLine returns the index of the first line with which the text fails in
// the same way. The parser itself often names the start of the enclosing block,
// or no line at all.
func faultyLine(lines []string, err error) int {
	return sort.Search(len(lines)-1, func(i int) bool {
		_, partial := documents(strings.Join(lines[:i+1], ""))
		return partial != nil && partial.Error() == err.Error()
	})
}

// maxSearched bounds the text that is parsed again and again for a better message.
const maxSearched = 64 << 10

func explainSyntax(text string, err error) error {
	if len(text) > maxSearched {
		cause, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "yaml: "), " '")
		return fmt.Errorf("not valid YAML (%s)", cause)
	}
	lines := strings.SplitAfter(text, "\n")
	index := faultyLine(lines, err)
	cause := parserPrefix.ReplaceAllString(err.Error(), "")
	advice := "check the indentation, colons, quotes and brackets here and on the line before"
	switch line := lines[index]; {
	case strings.HasPrefix(cause, "unknown anchor"):
		// The parser's message would repeat the value.
		cause, advice = "unknown alias", "put quotes around a value that starts with *"
	case strings.Contains(cause, "control characters"):
		advice = "remove the invisible character"
	case tabIndent.MatchString(line):
		advice = "indent with spaces, not tabs"
	case strings.HasPrefix(line, "```"):
		advice = "remove the ``` lines that came with the pasted text"
	// A key with such a space runs on into the next line, which then fails.
	case strings.Contains(lines[max(0, index-1)]+line, "\u00a0"):
		advice = adviceNBSP
	case envLine.MatchString(line):
		advice = adviceEnv
	}
	return &textfile.LineError{Line: index + 1, Cause: fmt.Sprintf("not valid YAML (%s); %s", cause, advice)}
}
