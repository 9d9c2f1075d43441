package actions

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/journal"
	"monok8s.io/monok8s/status"
)

func aMinute() time.Duration { return time.Minute }

func TestStoredFormat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "actions")
		log := Open(path, "first", aMinute)
		require.NoError(t, log.Add(status.ServiceRestarted, "kubelet", "it hung"))
		require.NoError(t, log.Add(status.Rebooted, "kubelet", "it hung again"))
		require.NoError(t, log.MarkPublished(log.All()[0]))

		golden, err := os.ReadFile("testdata/record-1.json")
		require.NoError(t, err)
		stored, err := journal.File[json.RawMessage]{Path: path}.Load()
		require.NoError(t, err)
		assert.JSONEq(t, string(golden), string(stored))

		next := Open(path, "second", aMinute)
		assert.Equal(t, log.All(), next.All())
		assert.Equal(t, log.All()[1:], next.Unpublished())
		assert.Equal(t, 1, next.Reboots())
		assert.Equal(t, 1, log.Count(status.ServiceRestarted, "kubelet", time.Second))
		assert.Zero(t, next.Count(status.ServiceRestarted, "kubelet", time.Hour), "that was in another boot")
	})
}

func TestManyLongActionsFitAndKeepTheReasonOfAReboot(t *testing.T) {
	log := Open(filepath.Join(t.TempDir(), "actions"), strings.Repeat("0", 36), aMinute)
	for _, reason := range []status.Reason{status.Rebooted, status.EtcdDefragmented} {
		require.NoError(t, log.Add(reason, "containerd", strings.Repeat("<", 1000)))
	}
	for range 2 * maxEntries {
		require.NoError(t, log.Add(status.ServiceRestarted, "containerd", strings.Repeat("<", 1000)))
	}
	require.Len(t, log.All(), maxEntries)
	assert.Equal(t, status.Rebooted, log.All()[0].Reason)
}
