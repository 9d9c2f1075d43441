package tiers

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryTestIsRunByItsTier(t *testing.T) {
	ci := record(t, "", ".ci/run").goTests(t)
	soak := record(t, "", "make", "soak").goTests(t)
	bench := record(t, "", "make", "bench").goTests(t)
	raced := func(runs []goTest) []goTest {
		return slices.DeleteFunc(slices.Clone(runs), func(g goTest) bool { return !g.race })
	}
	whole := func(runs []goTest) []goTest {
		return slices.DeleteFunc(slices.Clone(runs), func(g goTest) bool { return g.short })
	}
	withRace := raced(ci)

	for _, f := range testFuncs(t) {
		runBy := func(runs []goTest) bool {
			return slices.ContainsFunc(runs, func(g goTest) bool { return g.selects(t, f) })
		}
		switch {
		case strings.HasPrefix(f.name, "TestSoak"):
			assert.True(t, runBy(soak), "no part of make soak runs %s", f)
			assert.False(t, runBy(ci), "CI runs %s; give its file the soak tag", f)
		case strings.HasPrefix(f.name, "TestBench"):
			assert.True(t, runBy(bench), "make bench doesn't run %s", f)
		case strings.HasPrefix(f.name, "Fuzz"):
			assert.True(t, runBy(soak), "make soak doesn't fuzz %s", f)
			assert.True(t, runBy(ci), "CI doesn't run the seeds of %s", f)
		case f.dir == "node": // -short leaves out most of its stories.
			assert.True(t, runBy(withRace) && runBy(whole(ci)), "CI doesn't run %s whole, and with the race detector", f)
			assert.True(t, runBy(whole(raced(soak))), "make soak doesn't run %s whole with the race detector", f)
		case f.compilesWith(t):
			assert.True(t, runBy(withRace), "CI doesn't run %s with the race detector", f)
		default:
			assert.True(t, runBy(ci), "no tier runs %s; start its name with that of a tier in the Makefile", f)
		}
	}
}

// `go test` succeeds when a pattern matches no test, as it does after a test is renamed or moved.
func TestEveryRunOfGoTestSelectsATest(t *testing.T) {
	funcs := testFuncs(t)
	for _, target := range []string{"test", "e2e", "soak", "bench", "generate"} {
		runs := record(t, "", "make", target).goTests(t)
		assert.NotEmpty(t, runs, "make %s", target)
		for _, g := range runs {
			selectsOne := slices.ContainsFunc(funcs, func(f testFunc) bool { return g.selects(t, f) })
			assert.True(t, selectsOne, "in make %s, this selects no test: %s", target, g.command)
		}
	}
}

var summaryLine = regexp.MustCompile(`(?m)^(\S.*?) +\d+m\d\ds  (ok|FAILED)$`)

// summary returns the phases and their results, from the end of the output of .ci/run.
func summary(t *testing.T, r recording) (phases []string) {
	t.Helper()
	_, table, found := strings.Cut(r.output, "\nSummary\n")
	require.True(t, found, r.output)
	for _, line := range summaryLine.FindAllStringSubmatch(table, -1) {
		phases = append(phases, line[1]+": "+line[2])
	}
	return phases
}

const stories = "Stories of the agent: ok"

func TestCITimesEachPhase(t *testing.T) {
	r := record(t, "", ".ci/run")
	require.NoError(t, r.err, r.output)
	phases := summary(t, r)
	require.Len(t, phases, 11)
	assert.Equal(t, []string{"Install packages: ok", "Lint: ok", "Kubernetes for this machine: ok"}, phases[:3])
	assert.ElementsMatch(t, []string{"Unit tests: ok", stories, "API tier: ok", "Cluster tier: ok"}, phases[3:7])
	assert.Equal(t, []string{"Boot tier: ok", "Kubernetes for QEMU: ok", "Node tier: ok", "Total: ok"}, phases[7:])
}

func TestCIStopsAfterAFailureAndStillPrintsItsSummary(t *testing.T) {
	built := []string{"Install packages: ok", "Lint: ok", "Kubernetes for this machine: ok"}
	afterBuild := func(phases ...string) []string { return slices.Concat(built, phases) }
	for failOn, want := range map[string][]string{
		"hack/deps":     {"Install packages: FAILED"},
		"golangci-lint": {"Install packages: ok", "Lint: FAILED"},
		"-race":         afterBuild("Unit tests: FAILED", "API tier: ok", "Cluster tier: ok"),
		"TestAPI":       afterBuild("Unit tests: ok", stories, "API tier: FAILED", "Cluster tier: ok"),
		"TestCluster":   afterBuild("Unit tests: ok", stories, "API tier: ok", "Cluster tier: FAILED"),
		"TestBoot":      afterBuild("Unit tests: ok", stories, "API tier: ok", "Cluster tier: ok", "Boot tier: FAILED"),
	} {
		r := record(t, failOn, ".ci/run")
		assert.Error(t, r.err, failOn)
		assert.ElementsMatch(t, append(want, "Total: FAILED"), summary(t, r), failOn)
	}
}

func TestAPhaseThatFailsEndsWithItsFirstFailedAssertion(t *testing.T) {
	r := record(t, "test", ".ci/phase", "Tests", "sh", "-c", "go test; go test")
	assert.EqualError(t, r.err, "exit status 3")
	assert.Contains(t, r.output, "logs\n  Error Trace: a.go\n  Error: wrong\n  Test: TestA\n<== Tests")
}
