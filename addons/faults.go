//go:build linux

package addons

import (
	"fmt"
	"slices"
	"strings"

	"monok8s.io/monok8s/status"
)

// faultOf returns nil for no lines. It names the first few, so that a long list doesn't bury other problems.
func faultOf(area status.Area, warning bool, advice string, lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	return status.Fault{Area: area, Warning: warning, Detail: firstFew(lines, "; "), Advice: advice}
}

func firstFew(items []string, separator string) string {
	const few = 3
	if len(items) > few {
		items = append(slices.Clone(items[:few]), fmt.Sprintf("and %d more", len(items)-few))
	}
	return strings.Join(items, separator)
}

func linesOf(err error) []string {
	if err == nil {
		return nil
	}
	return strings.Split(err.Error(), "\n")
}
