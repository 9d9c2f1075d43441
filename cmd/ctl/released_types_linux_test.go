package main

import (
	"cmp"
	"go/ast"
	"go/build"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/command"
)

// typedSource is this package's source with its types. Most commands need a node to run, and none prints all of its
// optional fields in one run, so the test finds the type of each command's result in the source.
type typedSource struct {
	positions *token.FileSet
	files     []*ast.File
	info      *types.Info
	importer  types.Importer
}

func loadSource(t *testing.T) typedSource {
	listed, err := command.Run(t.Context(), "go", "list", "-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}")
	require.NoError(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(listed)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		exports[path] = file
	}
	s := typedSource{positions: token.NewFileSet(), info: &types.Info{
		Types: map[ast.Expr]types.TypeAndValue{}, Uses: map[*ast.Ident]types.Object{},
	}}
	s.importer = importer.ForCompiler(s.positions, "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[path])
	})
	own, err := build.ImportDir(".", 0)
	require.NoError(t, err)
	for _, name := range own.GoFiles {
		file, err := parser.ParseFile(s.positions, name, nil, 0)
		require.NoError(t, err)
		s.files = append(s.files, file)
	}
	_, err = (&types.Config{Importer: s.importer}).Check("main", s.positions, s.files, s.info)
	require.NoError(t, err)
	return s
}

func (s typedSource) lookUp(t *testing.T, path, name string) types.Type {
	pkg, err := s.importer.Import(path)
	require.NoError(t, err)
	object := pkg.Scope().Lookup(name)
	require.NotNil(t, object, name)
	return object.Type()
}

// printedBy returns the types of the values that a command prints as JSON.
func (s typedSource) printedBy(t *testing.T, cmd *cobra.Command) []types.Type {
	run := runtime.FuncForPC(reflect.ValueOf(cmd.RunE).Pointer())
	file, line := run.FileLine(run.Entry())
	body := s.functionAt(filepath.Base(file), line)
	require.NotNil(t, body, "%s has no function at %s:%d", cmd.CommandPath(), file, line)
	return s.printedIn(body, map[ast.Node]bool{})
}

// functionAt returns the outermost function that starts on a line, or nil.
func (s typedSource) functionAt(name string, line int) ast.Node {
	for _, file := range s.files {
		if s.positions.Position(file.Pos()).Filename != name {
			continue
		}
		for node := range ast.Preorder(file) {
			switch node.(type) {
			case *ast.FuncDecl, *ast.FuncLit:
				if s.positions.Position(node.Pos()).Line == line {
					return node
				}
			}
		}
	}
	return nil
}

// printedIn also looks into the functions of this package that function calls.
func (s typedSource) printedIn(function ast.Node, seen map[ast.Node]bool) (results []types.Type) {
	seen[function] = true
	for node := range ast.Preorder(function) {
		call, ok := node.(*ast.CallExpr)
		if !ok {
			continue
		}
		name, _ := call.Fun.(*ast.Ident)
		if selector, ok := call.Fun.(*ast.SelectorExpr); ok {
			name = selector.Sel
		}
		callee, ok := s.info.Uses[name].(*types.Func)
		switch {
		case !ok:
		case callee.FullName() == "(*main.output).print":
			results = append(results, s.info.TypeOf(call.Args[1]))
		case callee.FullName() == "(*encoding/json.Encoder).Encode":
			results = append(results, s.info.TypeOf(call.Args[0]))
		case callee.Pkg() != nil && callee.Pkg().Path() == "main":
			at := s.positions.Position(callee.Pos())
			if next := s.functionAt(at.Filename, at.Line); next != nil && !seen[next] {
				results = append(results, s.printedIn(next, seen)...)
			}
		}
	}
	return results
}

// jsonFields returns a line with the path and the JSON type of each value that encoding/json can write for a type.
func jsonFields(path string, of types.Type) []string {
	of = types.Unalias(of)
	if pointer, ok := of.(*types.Pointer); ok {
		return jsonFields(path, pointer.Elem())
	}
	methods := types.NewMethodSet(types.NewPointer(of))
	named, _ := of.(*types.Named)
	switch {
	case named != nil && (methods.Lookup(nil, "MarshalJSON") != nil || named.Obj().Name() == "ObjectMeta"):
		return []string{path + " " + named.Obj().Name()} // These are times, durations and Kubernetes' own types.
	case methods.Lookup(nil, "MarshalText") != nil:
		return []string{path + " string"}
	}
	switch t := of.Underlying().(type) {
	case *types.Struct:
		return structFields(path, t)
	case *types.Slice:
		return jsonFields(path+"[]", t.Elem())
	case *types.Array:
		return jsonFields(path+"[]", t.Elem())
	case *types.Map:
		return jsonFields(path+".*", t.Elem())
	case *types.Basic:
		if t.Info()&types.IsInteger != 0 {
			return []string{path + " integer"}
		}
	}
	return []string{path + " " + of.Underlying().String()}
}

func structFields(path string, of *types.Struct) (lines []string) {
	for i, field := range slices.Collect(of.Fields()) {
		name, _, _ := strings.Cut(reflect.StructTag(of.Tag(i)).Get("json"), ",")
		switch {
		case field.Embedded() && name == "":
			lines = append(lines, jsonFields(path, field.Type())...)
		case field.Exported() && name != "-":
			lines = append(lines, jsonFields(path+"."+cmp.Or(name, field.Name()), field.Type())...)
		}
	}
	return lines
}
