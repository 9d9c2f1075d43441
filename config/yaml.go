package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/yamlfile"
)

var sections = []string{"metadata", "spec", "spec.network", "spec.updates", "spec.addons", "spec.backup"}

// serverFields are the fields that the API server adds. They are ignored, so that a copy of a node's published
// MonoKSConfig works as a file.
var serverFields = []string{
	"status", "metadata.creationTimestamp", "metadata.generation", "metadata.managedFields",
	"metadata.ownerReferences", "metadata.resourceVersion", "metadata.uid",
}

var envLine = regexp.MustCompile(`^\s*(export\s+)?` + envPrefix + `\w+=`)

const adviceEnv = "this line belongs in cluster.env; in YAML, write name: value"

func (l *loader) readYAML(s source) {
	document, err := yamlfile.Parse([]byte(s.text), yamlfile.Hint{Line: envLine, Advice: adviceEnv})
	if err != nil {
		l.refuseFile(s.at(0, ""), err)
		return
	}
	if document == nil {
		return
	}
	root := document.Content[0]
	at := s.at(root.Line, "")
	if root.Kind != yaml.MappingNode {
		advice := "`ctl create config` prints one to start from"
		if envLine.MatchString(root.Value) {
			advice = adviceEnv
		}
		l.refuseFile(at, fmt.Errorf("this is not a %s; %s", kind, advice))
		return
	}
	var settings []entry
	for _, e := range l.entries(entry{at: at, node: root}) {
		switch e.key {
		case "apiVersion":
			l.expect(e, v1alpha1.GroupVersion.String())
		case "kind":
			// Stop here, or each field of another kind would be one more error.
			if !l.expect(e, kind) && distance(fold(shorten(e.node.Value)), fold(kind)) > 2 {
				return
			}
		default:
			settings = append(settings, e)
		}
	}
	l.readSection("", settings)
}

func (l *loader) expect(e entry, want string) bool {
	text, err := scalar(e.node)
	if err == nil && text != want {
		err = fmt.Errorf("is %s, and a node's config must have %q", quote(text), want)
	}
	if err != nil {
		l.refuseFile(e.at, err)
	}
	return err == nil
}

// readSection reads the entries whose paths start with prefix.
func (l *loader) readSection(prefix string, entries []entry) {
	for _, e := range entries {
		path := prefix + e.key
		index := slices.IndexFunc(l.fields, func(f field) bool { return f.path == path })
		switch {
		case strings.Contains(e.key, "."):
			l.unknownField(prefix, e)
		case index >= 0:
			l.setFromYAML(l.fields[index], e)
		case slices.Contains(sections, path):
			l.readSection(path+".", l.entries(e))
		case !slices.Contains(serverFields, path):
			l.unknownField(prefix, e)
		}
	}
}

// unknownField reports a field and suggests another. It searches every section, because a field at the wrong depth is
// as common as a misspelt one.
func (l *loader) unknownField(prefix string, e entry) {
	if l.problems.full() {
		l.problems.dropped++
		return
	}
	paths := append([]string{"apiVersion", "kind"}, sections...)
	for _, f := range l.fields {
		paths = append(paths, f.path)
	}
	// Of two equally similar names, prefer the one in this section.
	var here, elsewhere []string
	for _, path := range paths {
		if name := lastName(path); path == prefix+name {
			here = append(here, name)
		} else {
			elsewhere = append(elsewhere, name)
		}
	}
	near, like := nearest(lastName(e.key), append(here, elsewhere...))
	path := paths[slices.IndexFunc(paths, func(path string) bool { return lastName(path) == near })]
	err := unknown("field", near, like)
	switch {
	case strings.Contains(e.key, "\u00a0"):
		err = errors.New(yamlfile.AdviceNoBreakSpace)
	case like && path != prefix+near:
		where := "at the start of a line"
		if parent, nested := strings.CutSuffix(path, "."+near); nested {
			where = "indented under " + lastName(parent) + ":"
		}
		err = fmt.Errorf("unknown field; did you mean %q? It goes %s", path, where)
	}
	if like && slices.Contains(sections, path) {
		l.unreadable = true
	} else if like {
		l.faulty[path] = true
	}
	l.problems.add(e.at, err)
}

func (l *loader) setFromYAML(f field, e entry) {
	kept := l.keptPairs(f, isNullWord(e.node))
	l.begin(f, e.at)
	switch {
	case f.records != nil:
		f.records(l, f, e)
	case f.list != nil:
		l.setList(f, l.members(f, l.items(e)))
	case f.pairs != nil:
		var entries []entry
		for _, pair := range l.entries(e) {
			pair.at.field = f.path // The checks name the key, which has dots of its own.
			if l.patching && isNullWord(pair.node) {
				delete(kept, pair.key)
			} else {
				entries = append(entries, pair)
			}
		}
		l.setPairs(f, kept, l.members(f, entries))
	default:
		if text, err := scalar(e.node); l.accept(f, e.at, err) {
			l.setScalar(f, value{at: e.at, text: text})
		}
	}
}

func (l *loader) members(f field, entries []entry) (values []value) {
	for _, e := range entries {
		if text, err := member(e.node); l.accept(f, e.at, err) {
			values = append(values, value{e.at, e.key, text})
		}
	}
	return values
}
