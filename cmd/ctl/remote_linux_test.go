package main

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/remote"
)

func TestTheNodeKnowsWhichWordsAreFiles(t *testing.T) {
	for line, want := range map[string]remote.Plan{
		"logs -n 5 kubelet":         {Args: strings.Fields("logs --lines=5 -- kubelet"), ForViewers: true},
		"backup verify --key k.txt": {Args: strings.Fields("backup verify --key k.txt --"), Reads: []int{3}},
		"config apply a.yaml --try 1m b.env": {
			Args: strings.Fields("config apply --try=1m0s -- a.yaml b.env"), Reads: []int{4, 5},
		},
		"upgrade apply https://example.com/r": {Args: strings.Fields("upgrade apply -- https://example.com/r")},
		"etcd restore node:/var/backup":       {Args: strings.Fields("etcd restore -- /var/backup")},
		"support -o json": {
			Args: strings.Fields("support --output=json -- support.tar.gz"), Writes: []int{3},
		},
		"rollback --workload-health Ignore": {Args: strings.Fields("rollback --workload-health=Ignore --")},
		"support --help":                    {Args: strings.Fields("support --help=true -- support.tar.gz")},
	} {
		plan, err := planRemote(strings.Fields(line))
		require.NoError(t, err, line)
		assert.Equal(t, want, plan, line)
	}
	for _, line := range []string{"", "agent", "console", "install --disk /dev/vda",
		"upgrade hand-over 1 /", "config", "status --nope"} {
		_, err := planRemote(strings.Fields(line))
		assert.Error(t, err, line)
	}
	for name := range nodeCommands {
		_, err := planRemote(strings.Fields(name))
		assert.NoError(t, err, name)
	}
}

func TestAViewerRunsNothingThatChangesTheNodeOrShowsASecret(t *testing.T) {
	var allowed []string
	for _, line := range slices.Concat(slices.Sorted(maps.Keys(nodeCommands)), []string{
		"config get --secrets", "logs audit", "logs --dir /var/log/pods", "backup list https://example.com/b",
		"user list --kubeconfig k",
	}) {
		plan, err := planRemote(strings.Fields(line))
		require.NoError(t, err, line)
		if plan.ForViewers {
			allowed = append(allowed, line)
		}
	}
	assert.Equal(t, "backup list, bootenv show, config get, data usage, doctor, etcd status, logs, net, secrets status, "+
		"status, user list, version", strings.Join(allowed, ", "))
}

func TestNodeFlag(t *testing.T) {
	for _, line := range []string{"--node a status -o json", "status --node=a -o json", "status -o json --node a"} {
		address, rest, found := forNode(strings.Fields(line))
		assert.Equal(t, "a status -o json", address+" "+strings.Join(rest, " "))
		assert.True(t, found)
	}
	assert.Contains(t, ctl(t, "create", "osupgrade", "--node", "edge-1").stdout, "edge-1", "its own flag")
	for _, line := range []string{"status --node", "--node a", "--node -o json status"} {
		assert.Equal(t, 2, ctl(t, strings.Fields(line)...).code, line)
	}
}

func TestThePromptOffersOnlyANodesCommands(t *testing.T) {
	assert.Contains(t, choicesAfter(nil), "doctor")
	assert.NotContains(t, choicesAfter(nil), "vm")
	assert.ElementsMatch(t, []string{"get", "apply", "patch", "confirm", "remove-keys"}, choicesAfter([]string{"config"}))
	assert.Contains(t, choicesAfter([]string{"logs", "kubelet"}), "--previous")
	assert.Empty(t, choicesAfter([]string{"nonsense"}))
}

// FuzzPlannedCommandIsTheOneThatRuns checks that the node's ctl reads a plan's arguments as the plan has read them.
func FuzzPlannedCommandIsTheOneThatRuns(f *testing.F) {
	for _, line := range []string{
		"logs -fn 5 audit", "config apply a.yaml --try 1m node:b.env", "backup verify --key=k -o json", "support",
		"upgrade apply r --workload-health Ignore --force", "config get -- --secrets",
	} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		plan, err := planRemote(strings.Split(line, " "))
		if err != nil {
			return
		}
		for _, i := range slices.Concat(plan.Reads, plan.Writes) {
			require.Less(t, i, len(plan.Args))
		}
		again, err := planRemote(plan.Args)
		require.NoError(t, err)
		require.Equal(t, plan.Args, again.Args)
		require.Equal(t, plan.ForViewers, again.ForViewers)
	})
}
