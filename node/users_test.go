//go:build linux

package node

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/users"
	"monok8s.io/monok8s/node/nodetest"
)

func (b *box) editUsers(edit func(*users.List)) {
	require.NoError(b.t, users.InCluster.Edit(b.t.Context(), b.Cluster.API.Client(), func(l *users.List) error {
		l.Format = users.Format
		edit(l)
		return nil
	}))
	time.Sleep(time.Second)
}

func (b *box) savedUsers() users.List {
	l, err := users.Read(b.Path(paths.Users))
	require.NoError(b.t, err)
	return l
}

func (b *box) boundAdmins() string {
	binding, err := b.Cluster.API.Client().Get(b.t.Context(),
		"/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/monok8s:admins")
	require.NoError(b.t, err)
	return string(binding)
}

func TestARevocationReachesEveryNodeAndNothingTakesItBack(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		first, worker := site.controlPlane(1), site.worker(2)
		worker.awaitReady()
		assert.NoFileExists(t, first.Path(paths.Users))
		expires := time.Now().Add(users.MaxTTL).UTC().Truncate(time.Second)
		both := []users.Credential{
			{ID: "one", Name: "owner", Role: users.Admin, Expires: expires},
			{ID: "two", Name: "contractor", Role: users.Admin, Expires: expires},
		}
		first.editUsers(func(l *users.List) { l.Credentials = both })
		assert.Contains(t, first.boundAdmins(), "monok8s:user:two")

		first.editUsers(func(l *users.List) { l.Credentials[1].Revoked = true })
		revoked := worker.savedUsers()
		require.True(t, revoked.Credentials[1].Revoked)

		first.editUsers(func(l *users.List) { l.Credentials = both }) // A restore of etcd does that.
		first.deleteConfigMap(users.InCluster.Name)
		time.Sleep(time.Minute)
		inCluster, err := users.InCluster.Get(t.Context(), first.Cluster.API.Client())
		require.NoError(t, err)
		assert.Equal(t, revoked, inCluster)
		assert.Equal(t, revoked, worker.savedUsers())
		assert.Contains(t, first.boundAdmins(), "monok8s:user:one")
		assert.NotContains(t, first.boundAdmins(), "monok8s:user:two")
	})
}

func TestANodeWarnsBeforeTheLastAdminIsLockedOut(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.editUsers(func(l *users.List) {
			l.Retired, l.Credentials = true, []users.Credential{
				{ID: "one", Name: "owner", Role: users.Admin, Expires: time.Now().Add(time.Hour)},
			}
		})
		require.Len(t, b.status().Faults, 1)
		assert.Contains(t, b.status().Faults[0].Detail, "no admin has a credential that lasts beyond")
		_, err := b.Local().Kubeconfig()
		assert.ErrorContains(t, err, "the shared credential is retired")
	})
}

func TestAJoinedControlPlaneRestoresABackupAfterTheSharedCredentialIsRetired(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		first, second := site.controlPlane(1), site.controlPlane(2)
		site.cluster.UnbindAdmins()
		third := site.controlPlane(3)
		file := third.Path("/var/snapshot")
		_, err := third.Local().Snapshot(t.Context(), file)
		require.NoError(t, err)
		first.cutPower()
		second.cutPower()
		_, err = third.Local().Restore(t.Context(), file)
		require.NoError(t, err)
		third.await("the reboot", func() bool { return third.boots.Load() == 2 })
		third.awaitSaid("Restored the backup")
		third.await("the boot", func() bool { return third.status().Booted() })
	})
}
