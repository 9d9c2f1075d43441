package main

import (
	"crypto/tls"
	"encoding/json"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/provision"
	"monok8s.io/monok8s/internal/remote"
	"monok8s.io/monok8s/internal/users"
	"monok8s.io/monok8s/kubeadm/keys"
)

// scriptedNodes serves remote control for the nodes a, b and so on, whose ctl is a shell script each. It returns the
// flags that reach them.
func scriptedNodes(t *testing.T, scripts ...string) (flags []string) {
	set, err := keys.New()
	require.NoError(t, err)
	var nodes []string
	for i, script := range scripts {
		name, dir := string(rune('a'+i)), t.TempDir()
		cert, key, err := set.Sign(keys.Node(name), time.Hour)
		require.NoError(t, err)
		own, err := tls.X509KeyPair(cert, key)
		require.NoError(t, err)
		server := &remote.Server{
			Program: filepath.Join(dir, "ctl"), Plan: planRemote, Memory: dir, Disk: dir, RoleOf: users.List{}.RoleOf,
			Credential: func() ([]byte, tls.Certificate, error) { return set.CA(), own, nil },
		}
		require.NoError(t, os.WriteFile(server.Program, []byte("#!/bin/sh\n"+script), 0o755))
		web := httptest.NewUnstartedServer(server)
		web.Listener = tls.NewListener(web.Listener, server.TLS())
		web.Start()
		t.Cleanup(web.Close)
		nodes = append(nodes, name+"="+web.Listener.Addr().String())
	}
	secrets := provision.Secrets{ClusterName: "test", APIServerEndpoint: "127.0.0.1", ClusterKeys: set.Text()}
	kubeconfig, err := secrets.Kubeconfig("")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(path, kubeconfig, 0o600))
	return []string{"--kubeconfig", path, "--node", strings.Join(nodes, ",")}
}

func TestSeveralNodesRunAtOnceAndPrintInOrder(t *testing.T) {
	// The first node ends only after the last has begun.
	began := filepath.Join(t.TempDir(), "began")
	flags := scriptedNodes(t,
		"for i in $(seq 500); do [ -e "+began+" ] && echo one && echo two && exit; sleep 0.02; done",
		"echo broken >&2; exit 1",
		`printf 'three\033[2J'; : >`+began)
	got := ctl(t, append(flags, "status")...)
	assert.Equal(t, outcome{1, "a: one\na: two\nc: three\\x1b[2J\n", "b: broken\nctl: it failed on 1 of 3 nodes: b\n"}, got)
}

func TestSeveralNodesGiveOneJSONList(t *testing.T) {
	flags := scriptedNodes(t, `echo '{"phase": "Ready"}'`, "echo not JSON", "")
	flags[3] = strings.Replace(flags[3], "c=", "other=", 1)
	for _, line := range []string{"status -o json", "status --brief --output=json", "status -ojson"} {
		got := ctl(t, append(strings.Fields(line), flags...)...)
		assert.Equal(t, 1, got.code)
		var results []nodeResult
		require.NoError(t, json.Unmarshal([]byte(got.stdout), &results), got.stdout)
		require.Len(t, results, 3)
		assert.JSONEq(t, `{"phase": "Ready"}`, string(results[0].Output))
		assert.JSONEq(t, `"not JSON\n"`, string(results[1].Output))
		assert.Contains(t, results[2].Error, `it is "c", not "other"`)
	}
}

func TestTheLogsOfSeveralNodesComeAsWholeLines(t *testing.T) {
	flags := scriptedNodes(t, `printf '{"line":'; sleep 0.1; echo '"one"}'`, `echo '{"line":"two"}'`)
	assert.ElementsMatch(t, []string{`{"node":"a","output":{"line":"one"}}`, `{"node":"b","output":{"line":"two"}}`},
		strings.Fields(ctl(t, append(flags, "logs", "-f", "-o", "json")...).stdout))
	assert.Contains(t, ctl(t, append(flags, "logs")...).stdout, `a: {"line":"one"}`+"\n")
}

func TestEachOfSeveralNodesWritesItsOwnFile(t *testing.T) {
	flags := scriptedNodes(t, `echo one >"$3"; echo "Wrote $3"`, `echo two >"$3"; echo "Wrote $3"`)
	t.Chdir(t.TempDir())
	assert.Equal(t, outcome{0, "a: Wrote a-support.tar.gz\nb: Wrote b-support.tar.gz\n", ""}, ctl(t, append(flags, "support")...))
	for name, want := range map[string]string{"a-support.tar.gz": "one\n", "b-support.tar.gz": "two\n"} {
		written, err := os.ReadFile(name)
		require.NoError(t, err)
		assert.Equal(t, want, string(written))
	}
}

func TestWhatWouldHarmSeveralNodesIsRefusedBeforeAnyIsAsked(t *testing.T) {
	for line, want := range map[string]string{
		"--node 127.0.0.1:1,127.0.0.1:2 etcd restore backup": "etcd restore takes one node",
		"--node 127.0.0.1:1,127.0.0.1:1 reboot":              "repeats",
	} {
		got := ctl(t, strings.Fields(line)...)
		assert.Equal(t, 2, got.code, line)
		assert.Contains(t, got.stderr, want)
	}
}
