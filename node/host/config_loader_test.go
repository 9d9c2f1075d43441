//go:build linux

package host_test

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/config/field"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/nodetest"
)

// following returns a Host whose loader reads these files, and takes every change at once.
func following(t *testing.T, m *nodetest.Machine, files ...string) *host.Host {
	h, ctx := host.New(t.Context(), m.Info(), io.Discard)
	loader := &host.ConfigLoader{
		Host: h, Paths: files, NeedsRestart: func(field.Path) bool { return false }, Changed: func([]field.Path) {},
	}
	require.NoError(t, loader.Load(ctx))
	loader.Follow()
	t.Cleanup(func() { h.Tasks.Wait(time.Minute) })
	return h
}

func TestBadFilesLeaveTheLastGoodConfigInForceUntilOneIsApplied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := nodetest.Install(t, nodetest.Options{WithoutKubernetes: true, Spec: "nodeName: edge"})
		m.Host()
		m.WriteFile("/bad.yaml", string(nodetest.ConfigFile("podSubnet: wide").Data))
		h := following(t, m, m.Path("/bad.yaml"))
		time.Sleep(5 * time.Second)
		assert.Equal(t, "edge", h.Spec().NodeName)
		require.Len(t, h.Health.Problems(), 1)
		assert.Contains(t, h.Health.Problems()[0], "the last good config is in force")
		assert.Contains(t, h.Health.Problems()[0], "spec.podSubnet")

		m.Apply("nodeName: edge")
		time.Sleep(5 * time.Second)
		assert.Empty(t, h.Health.Problems())
	})
}

func TestTheConsoleShellFollowsTheConfig(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := nodetest.Install(t, nodetest.Options{WithoutKubernetes: true, Spec: "consoleShell: true"})
		following(t, m)
		assert.FileExists(t, m.Path(paths.ConsoleShell))
		m.Apply("")
		time.Sleep(5 * time.Second)
		assert.NoFileExists(t, m.Path(paths.ConsoleShell))
	})
}

func TestWhatIsSaidCanNotControlTheTerminal(t *testing.T) {
	m := nodetest.Install(t, nodetest.Options{WithoutKubernetes: true})
	info := m.Info()
	info.Uptime = func() time.Duration { return 3 * time.Second }
	h, _ := host.New(context.Background(), info, &m.Console)
	h.Say("%s", "one\x1b[2J\ntwo")
	assert.NotContains(t, m.Console.String(), "\x1b")
	assert.Contains(t, m.Console.String(), "\n[   3.0s] two\n")
}
