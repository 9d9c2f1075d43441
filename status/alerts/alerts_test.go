package alerts

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/command"
)

func TestEachAlertFiresWhenItShould(t *testing.T) {
	const cases = "testdata/rules_test.yaml"
	out, err := command.Run(t.Context(), "promtool", "test", "rules", cases)
	require.NoError(t, err, "%s", out)

	tested, err := os.ReadFile(cases)
	require.NoError(t, err)
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllSubmatch(Rules, -1) {
		assert.Contains(t, string(tested), "- alertname: "+string(alert[1])+"\n")
	}
}

func TestTheRulesUseOnlyMetricsOfTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/reference/diagnostics.md")
	require.NoError(t, err)
	used := regexp.MustCompile(`monok8s_\w+`).FindAllString(string(Rules), -1)
	require.NotEmpty(t, used)
	for _, metric := range used {
		assert.Contains(t, string(manual), "`"+strings.TrimPrefix(metric, "monok8s_")+"`")
	}
}
