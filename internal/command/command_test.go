package command

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func shell(script string) Command { return Command{Name: "/bin/sh", Args: []string{"-c", script}} }

func TestProgramGetsItsInputFolderAndEnvironment(t *testing.T) {
	t.Setenv("KEPT", "ours")
	t.Setenv("REPLACED", "ours")
	var log bytes.Buffer
	c := shell(`cat - file; echo $KEPT $REPLACED; echo warning >&2`)
	c.Dir, c.Env, c.Stdin, c.Log = t.TempDir(), []string{"REPLACED=its"}, strings.NewReader("input\n"), &log
	require.NoError(t, os.WriteFile(filepath.Join(c.Dir, "file"), []byte("content\n"), 0o644))

	out, err := c.Run(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "input\ncontent\nours its\n", string(out))
	assert.Equal(t, "warning\n", log.String())
}

func TestFailureQuotesTheLastLines(t *testing.T) {
	c := shell(`echo partial; printf '1\n2\n\n  3\r\n4\n5' >&2; exit 7`)
	c.Log = new(bytes.Buffer)
	out, err := c.Run(t.Context())
	assert.Equal(t, "partial\n", string(out))
	assert.EqualError(t, err, "sh: exit status 7: 2; 3; 4; 5")
	var exit *exec.ExitError
	require.ErrorAs(t, err, &exit)
	assert.Equal(t, 7, exit.ExitCode())
}

func TestFailureShowsNoArgumentsOrEnvironment(t *testing.T) {
	c := shell("exit 1 # a token")
	c.Env = []string{"KEY=a key"}
	_, err := c.Run(t.Context())
	assert.EqualError(t, err, "sh: exit status 1")
}

func TestMissingProgramIsNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := Run(t.Context(), "mke2fs")
	assert.ErrorIs(t, err, exec.ErrNotFound)
	assert.ErrorContains(t, err, "mke2fs")
}

// onWrite tells a test that a program has come as far as to print something.
type onWrite func(text string)

func (f onWrite) Write(p []byte) (int, error) {
	f(string(p))
	return len(p), nil
}

func TestEndOfTheContextKillsTheProgram(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c := shell("echo waiting >&2; exec sleep 3600")
	c.Log = onWrite(func(string) { cancel() })
	_, err := c.Run(ctx)
	assert.ErrorIs(t, err, context.Canceled)
	assert.EqualError(t, err, "sh: context canceled: waiting")
}

func TestGrandchildDoesNotHoldTheCaller(t *testing.T) {
	out, err := shell("sleep 3600 & echo $!").Run(t.Context())
	assert.ErrorIs(t, err, exec.ErrWaitDelay)

	pid, err := strconv.Atoi(strings.TrimSpace(string(out)))
	require.NoError(t, err)
	grandchild, err := os.FindProcess(pid)
	require.NoError(t, err)
	assert.NoError(t, grandchild.Kill())
}
