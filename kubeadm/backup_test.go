package kubeadm_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/backup"
	"monok8s.io/monok8s/kubeadm/kubeadmtest"
	"monok8s.io/monok8s/kubeadm/state"
)

// backUp writes data to etcd, and returns a backup's content.
func (n *node) backUp(data string) string {
	n.t.Helper()
	n.SetEtcdData(data)
	_, err := n.cluster().Backups().Write(n.t.Context(), n.Root.Path("backup"), &v1alpha1.MonoKSConfig{Spec: n.spec})
	require.NoError(n.t, err)
	return n.read("backup")
}

func (n *node) schedule(file string) error {
	_, err := n.cluster().Restore().Schedule(strings.NewReader(file))
	return err
}

func (n *node) take(occasion backup.Occasion) error {
	return n.cluster().Backups().Take(n.t.Context(), occasion, &v1alpha1.MonoKSConfig{Spec: n.spec})
}

func (n *node) backups() (names []string) {
	for _, path := range n.Root.Glob(paths.Backups + "/*") {
		names = append(names, strings.TrimSuffix(filepath.Base(path), ".tar.zst"))
	}
	return names
}

func TestANodeKeepsTwoBackupsOfEachOccasionAndAFailureRemovesNone(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		for _, occasion := range []backup.Occasion{backup.BeforeUpgrade, backup.Daily, backup.Daily, backup.Daily} {
			require.NoError(t, n.take(occasion))
		}
		kept := []string{"000001-upgrade", "000003-daily", "000004-daily"}
		assert.Equal(t, kept, n.backups())

		n.failOnce("etcd Snapshot", 1)
		assert.ErrorIs(t, n.take(backup.Daily), errInjected)
		n.FreezeEtcd(true)
		assert.ErrorContains(t, n.take(backup.Daily), "etcd doesn't answer")
		assert.Equal(t, kept, n.backups())
	})
}

func TestADailyBackupIsDueAfterADayInEitherDirection(t *testing.T) {
	story(t, func(t *testing.T) {
		n, now := lone(t), time.Now()
		store := n.cluster().Backups()
		require.True(t, store.DailyDue(now))
		require.NoError(t, n.take(backup.Daily))
		require.NoError(t, os.Chtimes(n.Root.Glob(paths.Backups + "/*")[0], now, now))
		assert.False(t, store.DailyDue(now.Add(23*time.Hour)))
		assert.True(t, store.DailyDue(now.Add(day)))
		assert.True(t, store.DailyDue(now.Add(-day)))
	})
}

func TestLostDataIsNeverReplacedByAnEmptyCluster(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		n.SetEtcdData("monday")
		require.NoError(t, n.take(backup.Daily))
		require.NoError(t, n.Root.Remove(state.EtcdDir+"/member/wal"))
		newest := paths.Backups + "/000001-daily.tar.zst"
		require.ErrorContains(t, n.boot(), "run: ctl etcd restore "+n.Root.Path(newest))

		require.NoError(t, n.schedule(n.read(newest)))
		assert.Equal(t, "monday", n.booted().EtcdData())
	})
}

func TestARestoreBringsBackTheDataAndIsReportedOnce(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		file := n.backUp("monday")
		n.SetEtcdData("tuesday")
		require.NoError(t, n.schedule(file))
		n.Calls()
		assert.Equal(t, "monday", n.booted().EtcdData())
		assert.Equal(t, []string{
			"etcdutl snapshot status", "etcdutl snapshot restore",
			"kubeadm init phase upload-config all", "kubeadm init phase addon all",
		}, n.Calls())
		assert.False(t, backup.RestorePending(n.Root))

		fail := func() error { return errInjected }
		assert.ErrorIs(t, n.Root.Journal().AfterRestore(fail), errInjected)
		assert.NoError(t, n.Root.Journal().AfterRestore(func() error { return nil }))
		assert.NoError(t, n.Root.Journal().AfterRestore(fail))
	})
}

func TestAFailedRestoreLeavesTheClusterAsItWas(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		require.NoError(t, n.schedule(n.backUp("monday")))
		n.SetEtcdData("tuesday")
		n.failOnce("etcdutl", 1)
		assert.Equal(t, "tuesday", n.booted().EtcdData())
		assert.Contains(t, n.Said(), "The backup was not restored")
		assert.False(t, backup.RestorePending(n.Root))
	})
}

func TestABlankNodeTriesItsRestoreUntilThatWorks(t *testing.T) {
	story(t, func(t *testing.T) {
		old, n := lone(t), blank(t, kubeadmtest.NewCluster(t), 1)
		require.ErrorContains(t, n.take(backup.Daily), "no cluster to back up")
		require.NoError(t, n.schedule(old.backUp("monday")))
		n.failOnce("etcdutl", 1)
		require.ErrorIs(t, n.boot(), errInjected)

		assert.Equal(t, "monday", n.booted().EtcdData())
		assert.Equal(t, old.read(state.CACert), n.read(state.CACert))
	})
}

func TestABackupThatDoesNotFitIsRefusedAtOnce(t *testing.T) {
	story(t, func(t *testing.T) {
		n, other := lone(t), blank(t, kubeadmtest.NewCluster(t), 1)
		file := n.backUp("monday")
		assert.Error(t, n.schedule(file[:len(file)/2]))
		other.release = kubeadmtest.Release("v1.38.0", "3.7.1")
		assert.ErrorContains(t, other.schedule(file), "it needs the same minors, or the next")
		assert.ErrorContains(t, other.booted().schedule(file), "it is of another cluster")
		assert.False(t, backup.RestorePending(n.Root) || backup.RestorePending(other.Root))
	})
}

func TestARestoreWinsOverTheSnapshotOfAnUnfinishedMove(t *testing.T) {
	story(t, func(t *testing.T) {
		n := lone(t)
		file := n.backUp("monday")
		n.SetEtcdData("tuesday")
		n.failOnce("phase etcd local", 1)
		require.Error(t, n.handOver(newRelease))
		require.NoError(t, n.schedule(file))
		assert.Equal(t, "monday", n.booted().EtcdData())
		n.requireNoMoveLeft()
	})
}

func TestOneOfSeveralControlPlanesRestoresAClusterOfOne(t *testing.T) {
	story(t, func(t *testing.T) {
		a, b, c := three(t)
		file := c.backUp("monday")
		a.PowerOff()
		require.ErrorContains(t, c.cluster().Restore().CheckAlone(t.Context()), "member at 192.0.2.2 is running")
		b.PowerOff()
		require.NoError(t, c.cluster().Restore().CheckAlone(t.Context()))

		require.NoError(t, c.schedule(file))
		c.Calls()
		assert.Equal(t, "monday", c.booted().EtcdData())
		assert.Equal(t, []string{"node-3"}, c.network.EtcdMembers())
		assert.NotContains(t, strings.Join(c.Calls(), "\n"), "upload-certs", "its old key must not become valid again")
	})
}
