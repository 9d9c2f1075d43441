package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"monok8s.io/monok8s/internal/textfile"
)

// File is a config file as it was saved.
type File struct {
	Name string
	Data []byte
}

// Windows hides extensions, so people type one twice, or Notepad adds its own.
var (
	bootName = regexp.MustCompile(`(?i)^(monok8s(\.ya?ml)+|cluster(\.env)+)(\.txt)*$`)
	yamlName = regexp.MustCompile(`(?i)\.(ya?ml|json)(\.txt)*$`)
	envName  = regexp.MustCompile(`(?i)\.env(\.txt)*$`)
	envStart = regexp.MustCompile(`^(\s*#.*\n)*\s*(export\s+)?\w+[ \t]*=`)
)

// IsConfigFile reports whether a node reads the file of this name on its boot
// partition.
func IsConfigFile(name string) bool { return bootName.MatchString(name) }

// ForBoot returns the file with a name that a node reads.
func (f File) ForBoot() File {
	text, _ := textfile.Decode(f.Data) // Load refuses what can't be decoded.
	switch name := filepath.Base(f.Name); {
	case IsConfigFile(name):
		f.Name = name
	case isEnv(f.Name, text):
		f.Name = "cluster.env"
	default:
		f.Name = "monok8s.yaml"
	}
	return f
}

// source is a file as plain text.
type source struct {
	name string
	text string
	env  bool
}

func (s source) at(line int, field string) place {
	return place{file: s.name, env: s.env, line: line, field: field}
}

// isEnv reports whether a file is an env file. It looks at the content if the name doesn't say, as with a pipe.
func isEnv(name string, text []byte) bool {
	return envName.MatchString(name) || !yamlName.MatchString(name) && envStart.Match(text)
}

func sortedByName(files []File) []File {
	return slices.SortedStableFunc(slices.Values(files), func(a, b File) int { return strings.Compare(a.Name, b.Name) })
}

// errEmpty is the error for a file with nothing in it, not even a comment, as when a card is pulled out too early.
var errEmpty = errors.New("the file is empty, as after a failed copy; " +
	"write it again, or remove it if it is meant to set nothing")

func (f File) empty() bool {
	text, err := textfile.Decode(f.Data)
	return err == nil && len(bytes.TrimSpace(text)) == 0
}

// sources returns the files that can be read, the YAML one first.
func (l *loader) sources(files []File) []source {
	var yaml, env []source
	for _, f := range sortedByName(files) {
		text, err := textfile.Decode(f.Data)
		s := source{name: cmp.Or(f.Name, "config"), text: string(text), env: isEnv(f.Name, text)}
		group, format := &yaml, "YAML"
		if s.env {
			group, format = &env, "env"
		}
		switch {
		case err != nil:
			l.refuseFile(s.at(0, ""), err)
		case len(*group) > 0:
			l.refuseFile(s.at(0, ""), fmt.Errorf("a node reads one %s file, and there is also %s; keep one of them",
				format, (*group)[0].name))
		default:
			*group = append(*group, s)
			if f.empty() {
				l.warnings.add(s.at(0, ""), errEmpty)
			}
		}
	}
	return append(yaml, env...)
}
