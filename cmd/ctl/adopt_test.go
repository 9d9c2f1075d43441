package main

import (
	"context"
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/adoption"
)

// formedNode has its cluster as soon as it has a config.
type formedNode struct{ finished atomic.Bool }

func (*formedNode) Configure(context.Context, []config.File) ([]string, error) { return nil, nil }

func (*formedNode) Progress() adoption.Progress {
	return adoption.Progress{Node: "shop", Admin: &adoption.Admin{Cluster: "shop", Server: "https://192.0.2.10:6443"}}
}

func (n *formedNode) Finish() error {
	n.finished.Store(true)
	return nil
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestAnAdoptionEndsOnlyOnceTheKubeconfigIsWritten(t *testing.T) {
	key := filepath.Join(t.TempDir(), "owner")
	require.Zero(t, ctl(t, "image", "keygen", key).code)
	created := ctl(t, "create", "waiting-config", "--owner-key", key+".pub")
	waiting, err := config.Load(config.File{Name: "monok8s.yaml", Data: []byte(created.stdout)})
	require.NoError(t, err)
	owner, err := image.ParsePublicKey(waiting.Spec.OwnerKeys[0])
	require.NoError(t, err)
	node := new(formedNode)
	server := httptest.NewTLSServer(&adoption.Server{
		Name: adoption.NewName(), Code: adoption.NewCode(), Owners: []image.PublicKey{owner}, Node: node,
	})
	defer server.Close()
	args := []string{"adopt", server.Listener.Addr().String(), "--key", key + ".key"}

	var stderr strings.Builder
	assert.Equal(t, 1, run(t.Context(), args, nil, fullDisk{}, &stderr))
	assert.Contains(t, stderr.String(), "no space left; run this again")
	assert.False(t, node.finished.Load())

	got := ctl(t, args...)
	assert.Zero(t, got.code, got.stderr)
	assert.Contains(t, got.stdout, "server: https://192.0.2.10:6443")
	assert.True(t, node.finished.Load())
	assert.Contains(t, ctl(t, append(args, "-o", "json")...).stdout, `"kubeconfig": "apiVersion: v1\n`)

	secret := filepath.Join(t.TempDir(), "cluster.env")
	require.NoError(t, os.WriteFile(secret, []byte("MKS_BOOTSTRAP_TOKEN=abcdef.0123456789abcdef\n"), 0o600))
	for flags, cause := range map[string]string{
		"": "at least one of the flags", "--code 7Q2MX": "this has 5",
		"--key " + key + ".key --config " + secret: "--trust-network",
	} {
		got := ctl(t, append(args[:2:2], strings.Fields(flags)...)...)
		assert.Equal(t, 2, got.code, flags)
		assert.Contains(t, got.stderr, cause)
	}
}
