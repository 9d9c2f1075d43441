package etcd

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/durable"
)

// The cluster tier runs the real etcdutl.
const etcdutl = "#!/bin/sh\nmkdir -p $5/member && echo $3 >$5/member/db\n"

func TestARestoreThatIsRepeatedKeepsWhatTheFirstReplaced(t *testing.T) {
	m, program := Member{Dir: t.TempDir()}, filepath.Join(t.TempDir(), "etcdutl")
	require.NoError(t, durable.WriteFile(program, []byte(etcdutl), 0o755))
	require.NoError(t, durable.WriteFile(m.path("member/db"), []byte("live\n"), 0o600))
	restore := func(snapshot string) string {
		require.NoError(t, m.Restore(t.Context(), program, snapshot, 1, func() error { return nil }))
		now, _ := os.ReadFile(m.path("member/db"))
		kept, _ := os.ReadFile(m.path("replaced/db"))
		return string(now) + string(kept)
	}
	assert.Equal(t, "first\nlive\n", restore("first"))
	assert.Equal(t, "first\nlive\n", restore("first"))
	require.NoError(t, m.Release())
	assert.Equal(t, "second\nfirst\n", restore("second"))
}
