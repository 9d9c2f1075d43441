package repository

import (
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/backup/backuptest"
	"monok8s.io/monok8s/backup/destination"
)

func TestBackupGoesToABucketAndComesBack(t *testing.T) {
	if !backuptest.Isolate(t) {
		return
	}
	useRealSizes(t) // It has a process of its own.
	n := newNode(t)
	var err error
	n.Store, err = destination.Open(backuptest.StartS3(t, backuptest.Loopback))
	require.NoError(t, err)
	n.Retention.Latest = 1
	n.write("db", noise(1, 5*mib))
	n.backup()
	n.write("new", []byte("text"))
	s := n.backup()
	require.Equal(t, []Summary{s}, n.list())
	n.requireRestores(s.ID)
}
