//go:build linux

package node

import (
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/backup/destination"
	"monok8s.io/monok8s/backup/repository"
	"monok8s.io/monok8s/internal/formats"
	"monok8s.io/monok8s/internal/provision"
	"monok8s.io/monok8s/node/nodetest"
)

const backupFolder = "/mnt/spare/backups"

// backupSpec saves one folder to an extra disk every hour. The key opens those backups.
func backupSpec(t *testing.T) (spec, key string) {
	identity, err := age.GenerateHybridIdentity()
	require.NoError(t, err)
	return fmt.Sprintf("disks: [{device: /dev/sdb, mountPoint: /mnt/spare}]\nbackup: {destination: %s, recipients: [%s], "+
		"schedule: 1h, retention: 2, paths: [/var/www]}", backupFolder, identity.Recipient()), identity.String()
}

func (b *box) sentBackups() []repository.Summary {
	_, all, err := provision.ListBackups(b.t.Context(), destination.Settings{Place: b.Path(backupFolder)})
	require.NoError(b.t, err)
	return all
}

func TestBackupsLeaveOnTheirScheduleAndAFailureIsNamed(t *testing.T) {
	story(t, func(t *testing.T) {
		spec, key := backupSpec(t)
		b := install(t, nodetest.Options{Spec: spec})
		b.WriteFile("/var/www/index.html", "open today")
		b.switchOn()
		b.awaitReady()
		time.Sleep(3*time.Hour + time.Minute)
		sent := b.sentBackups()
		require.Len(t, sent, 2)
		assert.Contains(t, sent[1].ID, "/00000004-")
		assert.Equal(t, sent[1].Created, b.status().Backup.LastGood)

		opened, _, err := provision.OpenBackup(t.Context(), destination.Settings{Place: b.Path(backupFolder)}, "", key)
		require.NoError(t, err)
		cluster, _ := opened.Find(repository.Cluster, "cluster")
		saved, err := provision.ReadCluster(t.Context(), opened, cluster, io.Discard)
		require.NoError(t, err)
		assert.Equal(t, formats.Backup, saved.Format, "the last release must refuse it, because it would drop the keys")

		require.NoError(t, os.RemoveAll(b.Path("/var/www")))
		time.Sleep(4 * time.Hour)
		b.awaitProblem("it lacks the folder /var/www")
		assert.Equal(t, sent[1].Created, b.status().Backup.LastGood)
		assert.Subset(t, b.sentBackups(), sent, "backups that lack something push no whole one out")

		b.WriteFile("/var/www/index.html", "open again")
		time.Sleep(time.Hour)
		b.awaitReady()
	})
}

func TestOneControlPlaneOfThoseWithADestinationSavesEtcd(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		_, second, third := site.controlPlane(1), site.controlPlane(2), site.controlPlane(3)
		spec, _ := backupSpec(t)
		for _, b := range []*box{second, third} {
			require.NoError(t, b.tryPatch(spec))
			time.Sleep(time.Minute)
		}
		assert.NotEmpty(t, second.sentBackups()[0].Cluster)
		assert.Empty(t, third.sentBackups()[0].Cluster)
	})
}
