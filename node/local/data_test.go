//go:build linux

package local_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/node/nodetest"
)

func withData(t *testing.T) *nodetest.Machine {
	m := nodetest.Install(t, nodetest.Options{Spec: "writablePaths: [/srv/shop]"})
	m.WriteFile("/data/var/app/cache/\xff big", strings.Repeat("a", 1<<20))
	for _, file := range []string{"/var/app/a", "/var/lib/etcd/member/db", "/srv/shop/page", "/etc/cni/net.d/05-other.conf"} {
		m.WriteFile("/data"+file, "a")
	}
	require.NoError(t, os.Symlink("../lib", m.Path("/data/var/app/link")))
	return m
}

func TestDataUsageListsTheLargestFirst(t *testing.T) {
	node := withData(t).Local()
	entries, err := node.DataUsage(t.Context(), "/var/app/")
	require.NoError(t, err)
	require.Len(t, entries, 3)
	assert.Equal(t, "/var/app/cache", entries[0].Path)
	assert.GreaterOrEqual(t, entries[0].Bytes, int64(1<<20))

	entries, err = node.DataUsage(t.Context(), "/")
	require.NoError(t, err)
	assert.Equal(t, "/var", entries[0].Path)
	entries, err = node.DataUsage(t.Context(), "/var/app/a")
	require.NoError(t, err)
	assert.Equal(t, "/var/app/a", entries[0].Path)
}

func TestDataDeleteRefusesTheNodesOwnFilesAndThenDeletesNothing(t *testing.T) {
	m := withData(t)
	for path, reason := range map[string]string{
		"/": "holds", "/var/lib": "holds", "/var/lib/etcd/member": "is the node's own",
		"/var/app/../lib/etcd": "is the node's own", "/var/app/link/etcd": "leads through the link",
		"/srv/shop": "is mounted", "/srv": "is mounted", "var/app": "not a whole path",
		"/usr/bin/ctl": "not on the data partition", "/../disk": "not on the data partition",
	} {
		_, err := m.Local().DeleteData(t.Context(), []string{"/var/app/a", path})
		assert.ErrorContains(t, err, reason, path)
	}
	assert.FileExists(t, m.Path("/data/var/app/a"))
}

func TestDataDeleteRemovesAFolderAndFollowsNoLink(t *testing.T) {
	m := withData(t)
	deleted, err := m.Local().DeleteData(t.Context(), []string{"/var/app", "/srv/shop/page", "/etc/cni/net.d/05-other.conf"})
	require.NoError(t, err)
	require.Len(t, deleted, 3)
	assert.GreaterOrEqual(t, deleted[0].Bytes, int64(1<<20))
	assert.NoDirExists(t, m.Path("/data/var/app"))
	assert.FileExists(t, m.Path("/data/var/lib/etcd/member/db"))
}
