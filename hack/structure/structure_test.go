package structure

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "monok8s.io/monok8s/"

// pkg is a package as `go list` gives it. It leaves out the tests.
type pkg struct {
	ImportPath, Dir string
	GoFiles, Deps   []string
}

var list = sync.OnceValues(func() (packages []pkg, err error) {
	cmd := exec.Command("go", "list", "-json=ImportPath,Dir,GoFiles,Deps", module+"...")
	cmd.Env, cmd.Stderr = append(os.Environ(), "GOOS=linux"), os.Stderr
	out, err := cmd.Output()
	for decoder := json.NewDecoder(bytes.NewReader(out)); err == nil && decoder.More(); {
		packages = append(packages, pkg{})
		err = decoder.Decode(&packages[len(packages)-1])
	}
	return packages, err
})

// matches takes a pattern as the go command does. A pattern of this module leaves out the module's name.
func matches(pattern, path string) bool {
	path = strings.TrimPrefix(path, module)
	folder, withSubfolders := strings.CutSuffix(pattern, "/...")
	return path == folder || withSubfolders && strings.HasPrefix(path, folder+"/")
}

func packagesIn(t *testing.T, pattern string) []pkg {
	all, err := list()
	require.NoError(t, err)
	found := slices.DeleteFunc(slices.Clone(all), func(p pkg) bool { return !matches(pattern, p.ImportPath) })
	require.NotEmpty(t, found, "no package matches %s", pattern)
	return found
}

func TestNoPackageReachesOneThatIsAboveIt(t *testing.T) {
	for from, forbidden := range map[string][]string{
		"init":        {"kubeadm/...", "node/...", "upgrade/agent", "upgrade/rollout", "internal/kube"},
		"upgrade":     {"kubeadm/...", "internal/kube", "api/...", "k8s.io/..."},
		"upgrade/...": {"node/..."},
		"kubeadm/...": {"node/...", "upgrade/...", "image"},
		"netcfg/...":  {"disk/...", "status/...", "node/..."},
		"rootfs/...":  {"kubeadm/...", "upgrade/...", "node/..."},
		"status/...":  {"image/...", "kubeadm/...", "node/...", "upgrade/..."},
		"node/local":  {"node"},
	} {
		for _, pattern := range forbidden {
			if !strings.Contains(pattern, ".io/") {
				packagesIn(t, pattern) // A rule must not outlive a folder's name.
			}
			for _, p := range packagesIn(t, from) {
				i := slices.IndexFunc(p.Deps, func(dep string) bool { return matches(pattern, dep) })
				if i >= 0 {
					t.Errorf("%s reaches %s; `go list -deps` shows how", p.ImportPath, p.Deps[i])
				}
			}
		}
	}
}

func TestCtlHasNoCodeThatIsForTests(t *testing.T) {
	for _, dep := range packagesIn(t, "cmd/ctl")[0].Deps {
		forTests := strings.HasPrefix(dep, module) && strings.HasSuffix(dep, "test")
		assert.False(t, forTests || matches("internal/testkit/...", dep), dep)
	}
}

func TestNoTypeOfTheAgentHasManyMethods(t *testing.T) {
	const limit = 35
	methods := map[string]int{}
	for _, p := range slices.Concat(packagesIn(t, "node/..."), packagesIn(t, "kubeadm/..."), packagesIn(t, "upgrade/...")) {
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(p.Dir, name), nil, 0)
			require.NoError(t, err)
			for _, decl := range file.Decls {
				if method, ok := decl.(*ast.FuncDecl); ok && method.Recv != nil {
					methods[p.ImportPath+"."+typeName(method.Recv.List[0].Type)]++
				}
			}
		}
	}
	require.Contains(t, methods, module+"kubeadm.Cluster")
	for name, count := range methods {
		assert.LessOrEqual(t, count, limit, "%s probably has more than one job", name)
	}
}

func typeName(receiver ast.Expr) string {
	for node := range ast.Preorder(receiver) {
		if name, ok := node.(*ast.Ident); ok {
			return name.Name
		}
	}
	return ""
}
