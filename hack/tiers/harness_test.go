package tiers

import (
	"flag"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const checkout = "../.."

// fakeGo records each call as one line, with a tab after each argument. One write keeps the lines of concurrent calls
// apart. It fails if the call contains $FAIL_ON.
const fakeGo = `#!/bin/sh
printf '%s\n' "$(printf '%s\t' "$@")" >>"$CALLS"
case "$*" in *"${FAIL_ON:-nothing fails}"*) printf 'Error Trace: a.go\nError: wrong\nTest: TestA\nlogs\n'; exit 3 ;; esac
`

// recording is the outcome of a command that ran with fakeGo in place of the go command.
type recording struct {
	output string
	err    error
	calls  [][]string
}

// record runs a command at the top of the checkout. It inherits no variables from a make that runs this test.
func record(t *testing.T, failOn string, name string, args ...string) recording {
	t.Helper()
	dir := t.TempDir()
	callsFile := filepath.Join(dir, "calls")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go"), []byte(fakeGo), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "gofmt"), []byte("#!/bin/sh\n"), 0o755))
	_, err := exec.LookPath("make") // Without make, .ci/run would install it.
	require.NoError(t, err)

	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = checkout
	cmd.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "CALLS=" + callsFile, "FAIL_ON=" + failOn}
	output, runErr := cmd.CombinedOutput()
	calls, err := os.ReadFile(callsFile)
	require.NoError(t, err, "%s never ran go:\n%s", name, output)

	r := recording{output: string(output), err: runErr}
	for line := range strings.Lines(string(calls)) {
		r.calls = append(r.calls, strings.Split(strings.TrimSuffix(line, "\t\n"), "\t"))
	}
	return r
}

// goTest is one run of `go test`, reduced to what selects tests.
type goTest struct {
	command         string
	packages        []string
	tags            string
	run, skip, fuzz string
	race, short     bool
}

// goTests returns the runs of `go test` in a recording of a command that succeeded.
func (r recording) goTests(t *testing.T) (runs []goTest) {
	t.Helper()
	require.NoError(t, r.err, r.output)
	for _, call := range r.calls {
		if call[0] == "test" {
			runs = append(runs, parseGoTest(t, call[1:]))
		}
	}
	return runs
}

func parseGoTest(t *testing.T, args []string) goTest {
	t.Helper()
	g := goTest{command: "go test " + strings.Join(args, " ")}
	flags := flag.NewFlagSet("go test", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&g.tags, "tags", "", "")
	flags.StringVar(&g.run, "run", "", "")
	flags.StringVar(&g.skip, "skip", "", "")
	flags.StringVar(&g.fuzz, "fuzz", "", "")
	flags.BoolVar(&g.race, "race", false, "")
	flags.BoolVar(&g.short, "short", false, "")
	flags.Bool("v", false, "")
	flags.Bool("update", false, "")
	const others = "count exec fuzzminimizetime fuzztime gcflags p parallel rapid.checks timeout vet"
	for name := range strings.FieldsSeq(others) {
		flags.String(name, "", "")
	}
	if i := slices.Index(args, "-args"); i >= 0 {
		args = args[:i]
	}
	for {
		require.NoError(t, flags.Parse(args), "add the flag to parseGoTest: %s", g.command)
		if flags.NArg() == 0 {
			return g
		}
		g.packages, args = append(g.packages, path.Clean(flags.Arg(0))), flags.Args()[1:]
	}
}

// selects reports whether the run includes a test function.
func (g goTest) selects(t *testing.T, f testFunc) bool {
	t.Helper()
	if !slices.Contains(g.packages, "...") && !slices.Contains(g.packages, f.dir) {
		return false
	}
	matches := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(f.name) }
	selected := matches(g.run) && (g.skip == "" || !matches(g.skip))
	fuzzed := g.fuzz != "" && matches(g.fuzz)
	return (selected || fuzzed) && f.compilesWith(t, strings.Split(g.tags, ",")...)
}

// testFunc is a Test or Fuzz function. Its dir is relative to the checkout.
type testFunc struct{ dir, file, name string }

func (f testFunc) String() string { return path.Join(f.dir, f.file) + ": " + f.name }

func (f testFunc) compilesWith(t *testing.T, tags ...string) bool {
	t.Helper()
	linux := build.Default
	linux.GOOS, linux.BuildTags = "linux", tags
	compiles, err := linux.MatchFile(filepath.Join(checkout, f.dir), f.file)
	require.NoError(t, err)
	return compiles
}

// testFuncs lists the test functions of the root module, whatever their build tags are.
func testFuncs(t *testing.T) (funcs []testFunc) {
	t.Helper()
	require.NoError(t, fs.WalkDir(os.DirFS(checkout), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && outsideModule(name):
			return fs.SkipDir
		case !strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(checkout, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, decl := range file.Decls {
			if f, ok := decl.(*ast.FuncDecl); ok && f.Recv == nil && isTestName(f.Name.Name) {
				funcs = append(funcs, testFunc{path.Dir(name), path.Base(name), f.Name.Name})
			}
		}
		return nil
	}))
	require.NotEmpty(t, funcs)
	return funcs
}

func isTestName(name string) bool {
	return name != "TestMain" && (strings.HasPrefix(name, "Test") || strings.HasPrefix(name, "Fuzz"))
}

func outsideModule(dir string) bool {
	_, err := os.Stat(filepath.Join(checkout, dir, "go.mod"))
	return err == nil || dir == "out" || path.Base(dir) == "testdata" || strings.HasPrefix(path.Base(dir), ".")
}
