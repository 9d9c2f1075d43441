package field

import (
	"go/ast"
	"go/parser"
	"go/token"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
)

func TestEachPathNamesAFieldOfTheConfig(t *testing.T) {
	file, err := parser.ParseFile(token.NewFileSet(), "field.go", nil, 0)
	require.NoError(t, err)
	var paths []string
	for node := range ast.Preorder(file) {
		if literal, ok := node.(*ast.BasicLit); ok {
			path, err := strconv.Unquote(literal.Value)
			require.NoError(t, err)
			paths = append(paths, path)
		}
	}
	require.Contains(t, paths, string(Sysctls))
	assert.Subset(t, pathsIn(reflect.TypeFor[v1alpha1.MonoKSConfig](), ""), paths)
}

func pathsIn(section reflect.Type, prefix string) (paths []string) {
	for field := range section.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		paths = append(paths, prefix+name)
		if field.Type.Kind() == reflect.Struct {
			paths = append(paths, pathsIn(field.Type, prefix+name+".")...)
		}
	}
	return paths
}
