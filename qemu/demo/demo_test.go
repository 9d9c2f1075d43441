package demo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// scripted is a kubectl that answers each poll with the next line of a file, and then repeats the last line.
const scripted = `#!/bin/sh
cd "$(dirname "$0")"
case "$*" in
config*) echo https://127.0.0.1:1 ;;
*"-o json"*)
	head -n 1 looks >look
	[ "$(wc -l <looks)" -eq 1 ] || { tail -n +2 looks >rest; mv rest looks; }
	grep items look || { echo connection refused >&2; exit 1; } ;;
*) echo "did $1" ;;
esac
`

const (
	nothing     = `{"items":[]}`
	unreachable = "away"
)

func listing(observedGeneration int, phase, nodePhase, failure string) string {
	return fmt.Sprintf(`{"items":[`+
		`{"kind":"OSUpgrade","metadata":{"name":"demo","uid":"new","generation":2},"status":{"observedGeneration":%d,"phase":%q}},`+
		`{"kind":"OSUpgradeProgress","spec":{"nodeName":"earlier","sourceRef":{"uid":"old"}},"status":{"phase":"failed"}},`+
		`{"kind":"OSUpgradeProgress","spec":{"nodeName":"vm","sourceRef":{"uid":"new"}},`+
		`"status":{"phase":%q,"failureReason":%q,"currentVersion":"v1.36.3-r1","inactivePartition":"B"}}]}`,
		observedGeneration, phase, nodePhase, failure)
}

func kubectlThatPrints(t *testing.T, polls ...string) (kubectl, *strings.Builder) {
	t.Helper()
	dir, screen := t.TempDir(), new(strings.Builder)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kubectl"), []byte(scripted), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "looks"), []byte(strings.Join(polls, "\n")+"\n"), 0o644))
	options := Options{Kubectl: filepath.Join(dir, "kubectl"), Out: screen, Progress: screen}
	return kubectl{Options: options, interval: time.Millisecond}, screen
}

func TestEachPhaseIsShownOnceAcrossTheReboot(t *testing.T) {
	downloading := listing(2, "RollingOut", "downloading", "")
	k, screen := kubectlThatPrints(t, unreachable, nothing, downloading, downloading, unreachable, unreachable, unreachable,
		listing(2, "RollingOut", "verifying", ""), listing(2, "Completed", "completed", ""))
	require.NoError(t, k.upgrade(t.Context(), "kind: OSUpgrade\n"))
	assert.Equal(t, 3, strings.Count(screen.String(), "$ kubectl get osu,osup"), screen)
	assert.Equal(t, 1, strings.Count(screen.String(), "doesn't answer"), screen)
	assert.Contains(t, screen.String(), "vm runs v1.36.3-r1 from slot B")
	assert.NotContains(t, screen.String(), "earlier")
	assert.NotContains(t, screen.String(), "did delete")
}

func TestFailureGivesTheNodesCause(t *testing.T) {
	k, _ := kubectlThatPrints(t, nothing, listing(2, "Failed", "failed", "wrong checksum"))
	assert.ErrorContains(t, k.upgrade(t.Context(), ""), "vm: wrong checksum")
}

func TestSecondRunReplacesAFailedUpgrade(t *testing.T) {
	k, screen := kubectlThatPrints(t, listing(2, "Failed", "failed", ""), listing(2, "Completed", "completed", ""))
	require.NoError(t, k.upgrade(t.Context(), ""))
	assert.Regexp(t, `(?s)did delete.*did apply`, screen.String())
}

func TestCompletionOfAnEarlierSpecDoesNotCount(t *testing.T) {
	stale := listing(1, "Completed", "completed", "")
	k, _ := kubectlThatPrints(t, stale, stale, listing(2, "Rejected", "rejected", "a downgrade"))
	assert.ErrorContains(t, k.upgrade(t.Context(), ""), "Rejected")
}

func TestDeletedUpgradeEndsTheDemo(t *testing.T) {
	k, _ := kubectlThatPrints(t, nothing)
	assert.ErrorContains(t, k.upgrade(t.Context(), ""), "deleted")
}

func TestNodeThatNeverReturnsEndsAtTheDeadline(t *testing.T) {
	k, _ := kubectlThatPrints(t, unreachable)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, k.follow(ctx), context.DeadlineExceeded)
}

func TestKubeconfigOfAnotherClusterIsRefused(t *testing.T) {
	k, _ := kubectlThatPrints(t)
	assert.NoError(t, k.checkKubeconfig(t.Context(), "https://127.0.0.1:1"))
	assert.ErrorContains(t, k.checkKubeconfig(t.Context(), "https://127.0.0.1:2"), "the VM is at https://127.0.0.1:2")
}
