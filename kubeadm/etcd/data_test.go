package etcd

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/durable"
)

func TestARestoreThatIsRepeatedKeepsWhatTheFirstReplaced(t *testing.T) {
	d := Data{t.TempDir()}
	require.NoError(t, durable.WriteFile(d.path(database), []byte("live"), 0o600))
	restore := func(content string) (now, kept string) {
		require.NoError(t, durable.WriteFile(d.path(restoringDir+"/"+database), []byte(content), 0o600))
		require.NoError(t, d.swapInRestored())
		nowData, err := os.ReadFile(d.path(database))
		require.NoError(t, err)
		keptData, err := os.ReadFile(d.path(replacedDir + "/snap/db"))
		require.NoError(t, err)
		return string(nowData), string(keptData)
	}
	for range 2 {
		now, kept := restore("first")
		assert.Equal(t, "first", now)
		assert.Equal(t, "live", kept)
	}
	require.NoError(t, d.MarkUsed())
	now, kept := restore("second")
	assert.Equal(t, "second", now)
	assert.Equal(t, "first", kept)
}
