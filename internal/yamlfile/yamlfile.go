// Package yamlfile parses the YAML that users write: configs, catalogs and Kubernetes manifests. It finds the line of a
// syntax error and says how to fix it. What the fields mean is up to the caller.
//
// Its input is plain UTF-8, as textfile.Decode returns it. An error with a known line is a *textfile.LineError.
package yamlfile

import (
	"bytes"
	"errors"
	"io"

	"go.yaml.in/yaml/v3"

	"monok8s.io/monok8s/internal/textfile"
)

// Parse returns the document node of a file that must have one document, or nil if the file has none. Values stay as
// they were typed: 1.10 is not a number, and "no" is not a boolean. The caller may follow aliases without a limit.
func Parse(text []byte, hints ...Hint) (*yaml.Node, error) {
	found, err := documents(text)
	switch {
	case err != nil:
		return nil, explainSyntax(text, err, hints)
	case len(found) == 0:
		return nil, nil
	case len(found) > 1:
		return nil, &textfile.LineError{
			Line: found[1].Content[0].Line, Cause: "a second YAML document starts here; the file must hold only one",
		}
	}
	// A file without aliases stays within this, however it is written.
	budget := 2 * textfile.MaxSize
	if !fits(found[0].Content[0], 0, &budget) {
		return nil, errors.New("the YAML is nested too deeply, or its aliases expand to too much; write the values out")
	}
	return found[0], nil
}

// documents returns the documents that are not empty.
func documents(text []byte) (found []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return found, nil
		} else if err != nil {
			return nil, err
		}
		if len(document.Content) > 0 && !IsNull(document.Content[0]) {
			found = append(found, document)
		}
	}
}

// fits subtracts the size of n, with its aliases expanded, from the budget. The limit on depth ends an alias that
// contains itself.
func fits(n *yaml.Node, depth int, budget *int) bool {
	const maxDepth = 32
	n = Resolve(n)
	*budget -= 1 + len(n.Value)
	if *budget < 0 || depth > maxDepth {
		return false
	}
	for _, child := range n.Content {
		if !fits(child, depth+1, budget) {
			return false
		}
	}
	return true
}

// Resolve returns the node that an alias stands for. It returns any other node as it is.
func Resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// IsNull reports whether n is null, ~ or a missing value, or an alias of one.
func IsNull(n *yaml.Node) bool { return Resolve(n).Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }
