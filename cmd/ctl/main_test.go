package main

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// outcome is what a user sees of one run.
type outcome struct {
	code           int
	stdout, stderr string
}

func ctl(t *testing.T, args ...string) outcome {
	t.Helper()
	return ctlWithInput(t, "", args...)
}

func ctlWithInput(t *testing.T, stdin string, args ...string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	code := run(t.Context(), append([]string{}, args...), strings.NewReader(stdin), &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

// succeeds runs a command line that must succeed, and returns its output.
func succeeds(t *testing.T, line string) string {
	t.Helper()
	got := ctl(t, strings.Fields(line)...)
	require.Equal(t, 0, got.code, got.stderr)
	return got.stdout
}

func TestWrongUsageExitsWithTwo(t *testing.T) {
	for args, cause := range map[string]string{
		"":                "a command is needed",
		"verison":         `did you mean "version"`,
		"version --nope":  "unknown flag: --nope",
		"version extra":   `"extra"`,
		"version -o yaml": "use text or json",
	} {
		got := ctl(t, strings.Fields(args)...)
		assert.Equal(t, 2, got.code, args)
		assert.Contains(t, got.stderr, cause)
		assert.Empty(t, got.stdout)
	}
}

func TestVersionAsJSON(t *testing.T) {
	got := ctl(t, "version", "-o", "json")
	assert.Equal(t, 0, got.code)
	assert.Contains(t, got.stdout, `"kubernetesVersion": "v1.36.3"`)
}

// Init, the agent and the console each keep what any package sets up when ctl starts.
func TestNoPackageOfOursAllocatesAMegabyteAtTheStart(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^$")
	cmd.Env = append(os.Environ(), "GODEBUG=inittrace=1")
	trace, err := cmd.CombinedOutput()
	require.NoError(t, err)
	packages := regexp.MustCompile(`(?m)^init (monok8s\S+) .* (\d+) bytes`).FindAllStringSubmatch(string(trace), -1)
	require.NotEmpty(t, packages)
	for _, match := range packages {
		allocated, err := strconv.Atoi(match[2])
		require.NoError(t, err)
		assert.Less(t, allocated, 1_000_000, match[1])
	}
}
