// Package released checks that nothing goes away that users of a release may rely on.
//
// A test describes part of the interface as one fact per line, such as a flag with its type. A list in its testdata has
// the facts of the last release. New facts are fine. A missing one means that something was removed or changed.
package released

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Commit is the last release.
const Commit = "3e861f7"

var record = flag.Bool("record-release", false, "add the checkout's interface to the lists of what is released")

// Check fails the test for each line of the list that is not among the facts. With -record-release, it first adds the
// facts to the list. It never removes a line.
func Check(t *testing.T, list string, facts []string) {
	t.Helper()
	text, err := os.ReadFile(list)
	require.NoError(t, err)
	lines := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	if *record {
		lines = slices.Compact(slices.Sorted(slices.Values(append(lines, facts...))))
		require.NoError(t, os.WriteFile(list, []byte(strings.Join(lines, "\n")+"\n"), 0o644))
	}
	require.NotEmpty(t, lines, list)
	for _, line := range lines {
		if !slices.Contains(facts, line) {
			t.Errorf("this is released, and was removed or changed: %s", line)
		}
	}
}
