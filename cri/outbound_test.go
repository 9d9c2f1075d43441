package cri

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/outbound"
)

// The cluster tier pulls through containerd's.
func TestCRIOGetsMirrorsAfterTheSeedAProxyAndAPatch(t *testing.T) {
	r := onMachine(t, crio, nil)
	service, err := r.Configure(Settings{
		Seeded:   []string{"a.test/web:2"},
		Mirrors:  map[string]string{"a.test": "https://m.test/cache/", "b.test": "http://m.test:5000"},
		Outbound: outbound.Settings{Proxy: "http://p.test", CAs: []byte("ca")}, Patch: "[crio.runtime]\nlog_level = 'debug'",
	})
	require.NoError(t, err)
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(r.root, r.dir(), name))
		require.NoError(t, err)
		return string(text)
	}
	assert.Regexp(t, `(?s)"127.0.0.1:10290/a.test".*"m.test/cache"\n\n.*"b.test".*"m.test:5000"\s+insecure = true`,
		read("registries.conf"))
	assert.Regexp(t, `(?s)cgroup_manager = "cgroupfs".*log_level = "debug"`, read("crio.conf"))
	assert.Subset(t, service.Env, []string{"HTTPS_PROXY=http://p.test", "SSL_CERT_FILE=" + r.dir() + "/extra-cas.pem"})
	assert.Equal(t, "ca", read("extra-cas.pem"))
}
