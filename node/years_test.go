//go:build linux

package node

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/controlplane"
	"monok8s.io/monok8s/node/nodetest"
)

const day = 24 * time.Hour

func (b *box) apiServerCertificateEnd() time.Time {
	ends := controlplane.Expiries(state.Root(b.Root))
	require.Contains(b.t, ends, "apiserver.crt")
	return ends["apiserver.crt"]
}

func TestABootAfterYearsOnAShelfRenewsTheCertificates(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.shutDown()
		time.Sleep(2 * 365 * day)
		require.True(t, b.apiServerCertificateEnd().Before(time.Now()))

		b.switchOn()
		b.awaitReady()
		assert.Contains(t, b.Console.String(), "Renewed for a year: ")
		b.awaitServingCertificate("192.0.2.10")
		for _, cert := range pki.Certificates(state.Root(b.Root)) {
			assert.Greater(t, time.Until(cert.NotAfter), 360*day, cert.Name())
		}
	})
}

// almostDue returns a Ready box whose certificates are due for renewal within three minutes.
func almostDue(t *testing.T) *box {
	b := ready(t, nodetest.Options{})
	b.shutDown()
	time.Sleep(time.Until(b.apiServerCertificateEnd()) - 365*day/3 - 3*time.Minute)
	b.switchOn()
	b.awaitReady()
	require.NotContains(t, b.Console.String(), "Renewed")
	return b
}

func TestARunningNodeRenewsItsCertificates(t *testing.T) {
	story(t, func(t *testing.T) {
		b := almostDue(t)
		b.awaitSaid("The agent starts again, as its credentials are new")
		b.await("the next agent", func() bool { return b.agents.Load() == 3 })
		b.awaitReady()
		assert.Greater(t, time.Until(b.apiServerCertificateEnd()), 360*day)
		assert.EqualValues(t, 2, b.boots.Load())
	})
}

func TestARenewalThatFailsIsAProblemUntilItSucceeds(t *testing.T) {
	story(t, func(t *testing.T) {
		b := almostDue(t)
		require.NoError(t, os.Remove(b.Path(state.GoodSet)), "or else the node restores the keys")
		good := map[string]string{}
		for _, ca := range []string{"ca", "etcd/ca", "front-proxy-ca"} {
			key := paths.Kubernetes + "/pki/" + ca + ".key"
			good[key] = b.ReadFile(key)
			b.WriteFile(key, "")
		}
		b.awaitProblem("the certificates: ")
		for key, content := range good {
			b.WriteFile(key, content)
		}
		b.awaitSaid("Renewed for a year")
		b.awaitReady()
	})
}

func TestANodeFollowsItsLeaseToANewAddress(t *testing.T) {
	for name, move := range map[string]func(*box){
		"while it runs": func(b *box) { b.Network.Lease("192.0.2.20/24") },
		"while it is off": func(b *box) {
			b.cutPower()
			b.Network.Lease("192.0.2.20/24")
			b.switchOn()
		},
	} {
		t.Run(name, func(t *testing.T) {
			story(t, func(t *testing.T) {
				b := ready(t, nodetest.Options{})
				move(b)
				b.awaitSaid("The node moves from 192.0.2.10 to 192.0.2.20")
				b.await("the second agent", func() bool { return b.agents.Load() == 2 })
				b.awaitReady()
				for _, path := range []string{state.AdminKubeconfig, paths.Kubernetes + "/manifests/etcd.yaml"} {
					assert.Contains(t, b.ReadFile(path), "192.0.2.20", path)
					assert.NotContains(t, b.ReadFile(path), "192.0.2.10", path)
				}
			})
		})
	}
}

func TestANodeWhoseAddressIsFixedSaysThatItHasGone(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{Spec: "apiServerAdvertiseAddress: 192.0.2.10"})
		b.Network.Lease("192.0.2.20/24")
		b.awaitProblem("no link has 192.0.2.10; eth0 has 192.0.2.20/24")
		b.Network.Lease("192.0.2.10/24")
		b.awaitReady()
	})
}

func TestAFailedDailyBackupIsAProblemUntilOneSucceeds(t *testing.T) {
	story(t, func(t *testing.T) {
		b := install(t, nodetest.Options{})
		b.WriteFile(paths.Backups, "a file where the folder should be")
		b.switchOn()
		b.awaitSaid("box is Ready after")
		b.awaitProblem("the daily backup: ")

		require.NoError(t, os.Remove(b.Path(paths.Backups)))
		b.awaitReady()
		assert.Len(t, b.backups(), 1)
	})
}

func TestARestoreBringsBackTheDataOfABackup(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.Kubernetes.SetEtcdData("monday")
		_, err := b.Local().Snapshot(t.Context(), b.Path("backup"))
		require.NoError(t, err)
		b.Kubernetes.SetEtcdData("tuesday")

		_, err = b.Local().Restore(t.Context(), b.Path("backup"))
		require.NoError(t, err)
		b.awaitSaid("ok    RestoreBackup")
		b.awaitReady()
		assert.Equal(t, "monday", b.Kubernetes.EtcdData())
	})
}

func TestAManifestThatIsDeletedComesBackUnlessItIsOnlyMovedForAMoment(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		file, text := state.Manifest("kube-scheduler"), b.manifest("kube-scheduler")
		require.NoError(t, os.Remove(b.Path(file)))
		time.Sleep(110 * time.Second)
		b.WriteFile(file, text)
		time.Sleep(5 * time.Minute)
		require.Empty(t, b.actions())

		require.NoError(t, os.Remove(b.Path(file)))
		b.awaitSaid("Repaired " + file)
		b.awaitReady()
		assert.Equal(t, []string{"FileRestored kube-scheduler.yaml"}, b.actions())
	})
}
