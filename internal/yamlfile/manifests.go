package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"monok8s.io/monok8s/internal/textfile"
)

// Manifest is one document of a stream, as compact JSON with sorted keys.
type Manifest struct {
	JSON []byte
	// Line is where the document starts in the stream.
	Line int
}

// YAML allows this at the start of a line only between documents.
var separator = regexp.MustCompile(`(?m)^---(\s|$)`)

var newline = []byte("\n")

// Manifests reads a stream of YAML or JSON documents, with the values that kubectl would read. It leaves out empty
// documents.
func Manifests(stream []byte) ([]Manifest, error) {
	if !bytes.HasPrefix(bytes.TrimSpace(stream), []byte("{")) {
		return splitYAML(stream)
	}
	manifests, err := splitJSON(stream)
	if err == nil {
		return manifests, nil
	}
	if manifests, notYAML := splitYAML(stream); notYAML == nil {
		return manifests, nil
	}
	return nil, err
}

func splitJSON(stream []byte) (manifests []Manifest, err error) {
	lineAt := func(offset int64) int { return 1 + bytes.Count(stream[:offset], newline) }
	for decoder := json.NewDecoder(bytes.NewReader(stream)); ; {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return manifests, nil
		}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("line %d: %w", lineAt(syntax.Offset), err)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: the JSON is cut short", lineAt(int64(len(stream))))
		}
		value, err := canonical(raw)
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, Manifest{value, lineAt(decoder.InputOffset() - int64(len(raw)))})
	}
}

// canonical gives JSON the form that converted YAML has, whatever its spacing and order of keys.
func canonical(raw []byte) ([]byte, error) {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

func splitYAML(stream []byte) (manifests []Manifest, err error) {
	start, linesBefore := 0, 0
	for _, next := range append(separator.FindAllIndex(stream, -1), []int{len(stream)}) {
		text := stream[start:next[0]]
		manifest, err := convert(text, linesBefore)
		if err != nil {
			return nil, err
		}
		if manifest.JSON != nil {
			manifests = append(manifests, manifest)
		}
		start, linesBefore = next[0], linesBefore+bytes.Count(text, newline)
	}
	return manifests, nil
}

// convert returns the zero Manifest for a document that has only comments. The values come from kubectl's parser,
// which reads YAML 1.1. That parser silently drops an object where a "---" is missing, so a stricter one checks first.
func convert(text []byte, linesBefore int) (Manifest, error) {
	found, err := documents(text)
	if err != nil {
		err = explainSyntax(text, err, nil)
		if atLine, ok := errors.AsType[*textfile.LineError](err); ok {
			atLine.Line += linesBefore
		}
		return Manifest{}, err
	} else if len(found) == 0 {
		return Manifest{}, nil
	}
	root := found[0].Content[0]
	shiftLines(root, linesBefore)
	if repeated, ok := errors.AsType[*yaml.TypeError](root.Decode(new(any))); ok {
		return Manifest{}, fmt.Errorf(`%s; remove one, or put a line of "---" between objects`, repeated.Errors[0])
	}
	value, err := kubeyaml.YAMLToJSON(text)
	if err != nil {
		return Manifest{}, fmt.Errorf("the document at line %d: %w", root.Line, err)
	}
	return Manifest{value, root.Line}, nil
}

func shiftLines(n *yaml.Node, by int) {
	n.Line += by
	for _, child := range n.Content {
		shiftLines(child, by)
	}
}
