//go:build linux

package node

import (
	"bytes"
	"errors"
	"io"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/formats"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/encryption"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/local"
	"monok8s.io/monok8s/node/nodetest"
)

func (b *box) keys() encryption.Record {
	r, err := encryption.InCluster.Get(b.t.Context(), b.Cluster.API.Client())
	require.NoError(b.t, err)
	return r
}

func (b *box) addKey() {
	require.NoError(b.t, encryption.InCluster.Edit(b.t.Context(), b.Cluster.API.Client(), func(r *encryption.Record) error {
		r.AddKey()
		return nil
	}))
}

func (b *box) awaitKeySettled() { b.await("the new key", func() bool { return b.keys().IsSettled() }) }

func (b *box) deleteConfigMap(name string) {
	require.NoError(b.t, b.Cluster.API.Client().ConfigMaps("kube-system").Delete(b.t.Context(), name, metav1.DeleteOptions{}))
}

// forgetEncryption makes a cluster like one that the last release has formed.
func (b *box) forgetEncryption() {
	b.shutDown()
	b.deleteConfigMap(encryption.InCluster.Name)
	ownFlags := regexp.MustCompile(`(?m)^.*--(encryption|audit|profiling).*\n`)
	b.WriteFile(state.Manifest(state.APIServerPod), ownFlags.ReplaceAllString(b.manifest(state.APIServerPod), ""))
	for _, name := range []string{state.EncryptionConfig, state.AuditPolicy, state.GoodSet} {
		require.NoError(b.t, os.Remove(b.Path(name)))
	}
	b.switchOn()
	b.awaitReady()
}

func TestNoControlPlaneWritesWithAKeyThatAnotherLacks(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		first, second, third := site.controlPlane(1), site.controlPlane(2), site.controlPlane(3)
		old := first.keys().Write
		assert.Equal(t, first.ReadFile(state.EncryptionConfig), third.ReadFile(state.EncryptionConfig))
		assert.Contains(t, third.manifest(state.APIServerPod), "--encryption-provider-config="+state.EncryptionConfig)
		first.Cluster.API.Put(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "safe"}})

		third.cutPower()
		first.addKey()
		first.awaitProblem("waiting for node-3 to load the key")
		assert.Equal(t, old, encryption.Own(state.Root(second.Root)).Write)

		third.switchOn()
		first.awaitKeySettled()
		for _, b := range []*box{first, second, third} {
			own := encryption.Own(state.Root(b.Root))
			assert.Equal(t, []string{old, first.keys().Latest()}, own.Keys)
			assert.Equal(t, first.keys().Latest(), own.Write)
			b.awaitReady()
		}
		assert.Contains(t, strings.Join(first.Cluster.API.Writes(), "\n"), "PATCH /api/v1/namespaces/shop/secrets/safe")
	})
}

func TestNoKeyIsLostWithTheRecordOrTheFile(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.addKey()
		b.awaitKeySettled()
		before, file := b.keys(), b.ReadFile(state.EncryptionConfig)

		b.deleteConfigMap(encryption.InCluster.Name)
		b.await("the record", func() bool { return reflect.DeepEqual(before, b.keys()) })

		b.cutPower()
		b.WriteFile(state.EncryptionConfig, file[:100])
		b.switchOn()
		b.awaitSaid("Repaired " + state.EncryptionConfig)
		assert.Equal(t, file, b.ReadFile(state.EncryptionConfig))
	})
}

func TestAnUpgradedClusterEncryptsOnlyWhenAskedAndThenCannotGoBack(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.forgetEncryption()
		time.Sleep(time.Hour)
		assert.NotContains(t, b.manifest(state.APIServerPod), "encryption")
		assert.NoFileExists(t, b.Path(state.EncryptionConfig))

		b.Kubernetes.FailOn("init phase control-plane", errors.New("the board is busy"))
		b.addKey()
		b.awaitProblem("turning on the encryption of Secrets was undone")
		b.Kubernetes.FailOn("init phase control-plane", nil)
		b.addKey()
		b.awaitKeySettled()
		b.awaitSaid(settingsChanged)
		time.Sleep(time.Minute)
		for _, flag := range []string{"encryption-provider-config", "audit-log-maxsize"} {
			assert.Contains(t, b.manifest(state.APIServerPod), flag)
			assert.Contains(t, b.storedConfig(), flag)
		}

		older := nodetest.Release(nodetest.Version+"-r1", nodetest.EtcdVersion)
		older.Formats.Backup = formats.PlainBackup
		order := orderFor(t, older)
		_, err := b.Local().Upgrade(t.Context(), order, local.TrialOptions{}, nil)
		assert.ErrorContains(t, err, "this cluster's Secrets are encrypted")
	})
}

func TestAPatchWithItsOwnAuditOrEncryptionIsLeftAlone(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{Spec: apiServerFlag("audit-webhook-mode")})
		assert.NotContains(t, b.manifest(state.APIServerPod), "audit-log-path")
		assert.Contains(t, b.manifest(state.APIServerPod), "--encryption-provider-config=")

		own := ready(t, nodetest.Options{Spec: apiServerFlag(state.EncryptionFlag)})
		assert.Empty(t, own.keys().Keys)
		isOwn, err := kubeadm.HasOwnEncryption(t.Context(), own.Cluster.API.Client())
		require.NoError(t, err)
		assert.True(t, isOwn)
	})
}

func TestTheKeysLeaveTheBootPartitionAndTheConfigInForceStays(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		b := site.controlPlane(1)
		require.NoError(t, b.tryPatch("nodeLabels: {site: north}"))
		onPartition := func() (pieces int) {
			path, offset := b.Disk.Extent(b.Disk.Boot)
			file, err := os.Open(path)
			require.NoError(t, err)
			defer file.Close()
			partition, err := io.ReadAll(io.NewSectionReader(file, offset, b.Disk.Boot.Size))
			require.NoError(t, err)
			for piece := range slices.Chunk([]byte(site.keys.Text()), 400) {
				if bytes.Contains(partition, piece) {
					pieces++
				}
			}
			return pieces
		}
		require.Positive(t, onPartition())

		require.NoError(t, b.Local().RemoveKeys(t.Context()))
		assert.Zero(t, onPartition())
		require.NoError(t, b.Local().RemoveKeys(t.Context()), "a second call finishes what a power cut has left")

		b.cutPower()
		b.switchOn()
		b.awaitReady()
		assert.Empty(t, b.status().ConfigError)
		assert.Equal(t, "north", b.node().Labels["site"])
	})
}
