package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"monok8s.io/monok8s/internal/yamlfile"
)

// entry is a key of a YAML map with its value.
type entry struct {
	at   place
	key  string
	node *yaml.Node
}

var shapeNames = map[yaml.Kind]string{
	yaml.ScalarNode:   "a single value",
	yaml.SequenceNode: "a list",
	yaml.MappingNode:  "a map",
}

var shapeAdvice = map[yaml.Kind]string{
	yaml.ScalarNode:   `put it in quotes if it has brackets, braces or ": " in it`,
	yaml.SequenceNode: `write [a, b], or each item on its own line after "- "`,
	yaml.MappingNode:  `write each "name: value" on its own indented line, with a space after the colon`,
}

var plainTags = []string{"!!str", "!!bool", "!!int", "!!float", "!!seq", "!!map"}

// checkShape checks a node's kind. It accepts null as the empty value of any kind.
func checkShape(n *yaml.Node, want yaml.Kind) error {
	switch {
	case n.Style&yaml.TaggedStyle != 0 && !slices.Contains(plainTags, n.Tag):
		return errors.New("has a YAML tag, and those aren't read; " +
			"put quotes around a value that starts with an exclamation mark")
	case n.Kind != want && !yamlfile.IsNull(n):
		return fmt.Errorf("must be %s, not %s; %s", shapeNames[want], shapeNames[n.Kind], shapeAdvice[want])
	}
	return nil
}

// scalar returns n's text as it was typed, or "" for null.
func scalar(n *yaml.Node) (string, error) {
	if err := checkShape(n, yaml.ScalarNode); err != nil || yamlfile.IsNull(n) {
		return "", err
	}
	if n.Style == 0 {
		return n.Value, checkUnquoted(n.Value)
	}
	return n.Value, nil
}

// member is like scalar, for a value inside a list or a map. It refuses the word null, because there is no default
// that it could stand for.
func member(n *yaml.Node) (string, error) {
	if isNullWord(n) {
		return "", fmt.Errorf(`%s means no value in YAML; write %[1]q for the text, or "" for none`, n.Value)
	}
	return scalar(n)
}

// isNullWord reports whether n is a null that is written out, and not just a value that is left empty.
func isNullWord(n *yaml.Node) bool { return yamlfile.IsNull(n) && n.Value != "" }

// shaped reports whether e is of that kind, and records an error if not.
func (l *loader) shaped(e entry, want yaml.Kind) bool {
	err := checkShape(e.node, want)
	if err != nil {
		l.refuseFile(e.at, err)
	}
	return err == nil
}

func (l *loader) items(list entry) (items []entry) {
	if !l.shaped(list, yaml.SequenceNode) {
		return nil
	}
	for i, n := range list.node.Content {
		at := list.at
		at.line, at.field = n.Line, fmt.Sprintf("%s[%d]", at.field, i)
		items = append(items, entry{at: at, node: yamlfile.Resolve(n)})
	}
	return items
}

// entries returns a map's entries, each key once. A map's own keys win over
// those that it merges in with "<<".
func (l *loader) entries(parent entry) (entries []entry) {
	if !l.shaped(parent, yaml.MappingNode) {
		return nil
	}
	var merges []entry
	seen := map[string]int{}
	for pair := range slices.Chunk(parent.node.Content, 2) {
		key := yamlfile.Resolve(pair[0])
		e := entry{at: parent.at, key: key.Value, node: yamlfile.Resolve(pair[1])}
		e.at.line = pair[0].Line
		if key.Kind != yaml.ScalarNode {
			l.refuseFile(e.at, errors.New("has a list or a map in place of a name; is a {{template}} left unfilled?"))
			continue
		}
		e.at.field = strings.TrimPrefix(parent.at.field+"."+shorten(e.key), ".")
		if first := seen[e.key]; first > 0 {
			l.refuseFile(e.at, repeated(first))
			continue
		}
		seen[e.key] = e.at.line
		switch {
		case key.Tag != "!!merge":
			entries = append(entries, e)
		case e.node.Kind == yaml.SequenceNode:
			merges = l.items(e)
		default:
			merges = []entry{e}
		}
	}
	for _, merge := range merges {
		merge.at.field = parent.at.field
		for _, e := range l.entries(merge) {
			if seen[e.key] == 0 {
				seen[e.key] = e.at.line
				entries = append(entries, e)
			}
		}
	}
	return entries
}
