// Package workload reads the manifests that a user builds into a release, and applies those of the running release to
// the cluster.
package workload

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/textfile"
)

// Set is a folder of manifests that has passed every check that needs no cluster.
type Set struct {
	// Files holds each file as plain UTF-8, by its path within the folder.
	Files   map[string][]byte
	objects []object
}

type object struct {
	kube.Object
	file string
}

func (o object) place() string { return fmt.Sprintf("%s:%d", o.file, o.Line) }

// Len returns the number of objects.
func (s Set) Len() int { return len(s.objects) }

// Read reads the YAML and JSON files in and below dir, in order of their names. It skips hidden files, such as those
// of git and of editors.
func Read(dir string) (Set, error) {
	set := Set{Files: map[string][]byte{}}
	if err := set.readDir(dir, ""); err != nil {
		return Set{}, err
	}
	if err := set.checkNames(); err != nil {
		return Set{}, err
	}
	return set, nil
}

// checkNames refuses an object that appears twice, or that has the inventory's name.
func (s Set) checkNames() error {
	seen := map[identity]object{}
	for _, o := range s.objects {
		if first, ok := seen[identify(o.Ref)]; ok {
			return fmt.Errorf("%s: %s is also at %s; keep one of the two", o.place(), o.Ref, first.place())
		}
		if o.GroupKind() == "ConfigMap" && o.Name == inventoryName {
			return fmt.Errorf("%s: the node keeps its own record in a ConfigMap named %s; choose another name",
				o.place(), o.Name)
		}
		seen[identify(o.Ref)] = o
	}
	return nil
}

const chartFile = "Chart.yaml"

func isKustomization(name string) bool {
	return slices.Contains([]string{"kustomization.yaml", "kustomization.yml", "kustomization"}, strings.ToLower(name))
}

func (s *Set) readDir(root, dir string) error {
	entries, err := os.ReadDir(filepath.Join(root, dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name, lower := filepath.Join(dir, entry.Name()), strings.ToLower(entry.Name())
		path := filepath.Join(root, name)
		info, statErr := os.Stat(path) // Unlike entry, it follows a link.
		switch {
		case strings.HasPrefix(lower, "."):
		case statErr == nil && info.IsDir():
			err = s.readDir(root, name)
		case isKustomization(lower):
			err = fmt.Errorf("%s: a kustomization can't be among plain manifests; "+
				`give its own folder, or replace it with the output of "kubectl kustomize"`, path)
		case entry.Name() == chartFile:
			err = fmt.Errorf("%s: a Helm chart can't be among plain manifests; %s", path, renderFirst)
		case slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(lower)):
			if err = s.readFile(path, name); err != nil {
				err = fmt.Errorf("%s: %w", path, err)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

const renderFirst = `give the chart's own folder, or replace it with the output of "helm template"`

// template matches Helm's template syntax. Braces alone are common in alerting rules and the like.
var template = regexp.MustCompile(`\{\{-?\s*(\.Values\.|\.Release\.|\.Chart\.)`)

func (s *Set) readFile(path, name string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return s.addFile(path, name, data)
}

// addFile adds a file under name. Its objects' places have path.
func (s *Set) addFile(path, name string, data []byte) error {
	text, err := decode(data)
	if err != nil {
		return err
	}
	// A failed export leaves an empty file, and a node would then delete the objects that the file used to have.
	if len(bytes.TrimSpace(text)) == 0 {
		return errors.New("the file is empty; fill it or remove it")
	}
	objects, err := kube.Parse(text)
	if err != nil {
		return withHint(err, text)
	}
	for _, o := range objects {
		placed := object{o, path}
		if placed.isTemplate() {
			return fmt.Errorf("the document at line %d is a Helm template; %s", o.Line, renderFirst)
		}
		s.objects = append(s.objects, placed)
	}
	s.Files[filepath.ToSlash(name)] = text
	return nil
}

// isTemplate is false for a ConfigMap or a custom resource, which may well carry a template for another program.
func (o object) isTemplate() bool {
	return template.Match(o.JSON) && o.GroupKind() != "ConfigMap" && isBuiltIn(o.Ref)
}

// hints are for mistakes that can be valid YAML, and so cause an error that doesn't name them.
var hints = []struct{ sign, advice string }{
	{"\u00a0", "has a no-break space, as copied from a web page; type a plain one"},
	{"{{", "has {{; if this is a template, " + renderFirst},
}

func withHint(err error, text []byte) error {
	for _, hint := range hints {
		if before, _, found := bytes.Cut(text, []byte(hint.sign)); found {
			return fmt.Errorf("%w (line %d %s)", err, 1+bytes.Count(before, []byte("\n")), hint.advice)
		}
	}
	return err
}

// isBuiltIn reports whether an API group has no dot, which a CRD's group must have.
func isBuiltIn(ref kube.Ref) bool { return !strings.Contains(ref.APIVersion, ".") }

// decode decodes a file, line by line if it is above textfile's limit. Operators are published as single files of
// several megabytes.
func decode(data []byte) (text []byte, err error) {
	if len(data) <= textfile.MaxSize {
		return textfile.Decode(data)
	}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		line, err := textfile.Decode(line)
		if fault, ok := errors.AsType[*textfile.LineError](err); ok {
			fault.Line = number
		}
		if err != nil {
			return nil, err
		}
		text = append(text, line...)
	}
	return text, nil
}
