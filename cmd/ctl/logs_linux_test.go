package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLogsNeedOnlyTheFiles(t *testing.T) {
	dir := t.TempDir()
	assert.Contains(t, ctl(t, "logs", "--dir", dir).stderr, "is this a monok8s node?")
	require.NoError(t, os.WriteFile(dir+"/agent.log", []byte("one\ntwo \x1b[2J\n"), 0o644))
	require.NoError(t, os.WriteFile(dir+"/kubelet.log", []byte("a\nb\n"), 0o644))

	assert.Equal(t, outcome{stdout: "one\ntwo \\x1b[2J\n"}, ctl(t, "logs", "--dir", dir))
	assert.JSONEq(t, `{"service":"kubelet","line":"b"}`,
		ctl(t, "logs", "kubelet", "-n", "1", "-o", "json", "--dir", dir).stdout)

	misspelt := ctl(t, "logs", "kublet", "--dir", dir)
	assert.Equal(t, 1, misspelt.code)
	assert.Contains(t, misspelt.stderr, "try one of: agent, kubelet")
	assert.Contains(t, ctl(t, "logs", "../agent", "--dir", dir).stderr, "not a service's name")
}
