//go:build linux

package node

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/local"
	"monok8s.io/monok8s/node/nodetest"
	"monok8s.io/monok8s/upgrade"
	"monok8s.io/monok8s/upgrade/upgradetest"
)

const revision, nextMinor = nodetest.Version + "-r1", "v1.37.2"

// orderFor returns an order with the shortest trial that a node accepts.
func orderFor(t *testing.T, release manifest.Manifest) upgrade.Order {
	order := upgradetest.OrderFor(t, release)
	order.HealthTimeout = 3 * time.Minute
	return order
}

// upgradeTo runs `ctl upgrade`.
func (b *box) upgradeTo(release manifest.Manifest) {
	b.t.Helper()
	order := orderFor(b.t, release)
	_, err := b.Local().Upgrade(b.t.Context(), order, local.TrialOptions{}, func(image.Progress) {})
	require.NoError(b.t, err)
}

func (b *box) awaitUpgrade(phase upgrade.Phase) {
	b.t.Helper()
	b.await("the phase "+string(phase), func() bool { return b.status().UpgradePhase == string(phase) })
}

func (b *box) controlPlaneVersion() string { return state.Root(b.Root).ControlPlaneVersion().String() }

func TestARevisionIsCommittedAfterAMinuteOfHealth(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.upgradeTo(nodetest.Release(revision, nodetest.EtcdVersion))
		b.await("the trial", func() bool { return b.status().Trial })
		time.Sleep(45 * time.Second)
		assert.Equal(t, nodetest.Version, b.published().Status.Version, "the controller must not count it as done")
		_, err := b.Local().ApplyConfig(t.Context(), []config.File{nodetest.ConfigFile("consoleShell: true")}, 0)
		assert.ErrorContains(t, err, "an upgrade is under way")

		b.awaitUpgrade(upgrade.Committed)
		b.awaitReady()
		assert.Equal(t, revision, b.published().Status.Version)
		assert.Equal(t, "B", b.status().Slot)

		_, err = b.Local().Rollback(t.Context(), upgrade.Order{HealthTimeout: 3 * time.Minute}, local.TrialOptions{})
		require.NoError(t, err)
		b.await("the old release", func() bool { return b.status().Version == nodetest.Version && !b.status().Trial })
		b.awaitReady()
	})
}

func TestATrialThatFailsGoesBackWithItsReason(t *testing.T) {
	for reason, spoil := range map[string]func(b *box, inTrial bool){
		"ConfigurePodNetwork had not succeeded: no bridge": func(b *box, inTrial bool) {
			b.Fail("pod network", errorIf(inTrial, "no bridge"))
		},
		"dm-verity has refused": func(b *box, inTrial bool) { b.damaged.Store(inTrial) },
	} {
		t.Run(reason, func(t *testing.T) {
			story(t, func(t *testing.T) {
				b := ready(t, nodetest.Options{})
				b.atBoot = func() { spoil(b, b.Info().Boot.Trial) }
				b.upgradeTo(nodetest.Release(revision, nodetest.EtcdVersion))
				b.awaitUpgrade(upgrade.RolledBack)
				b.awaitReady()
				assert.Equal(t, nodetest.Version, b.status().Version)
				assert.Contains(t, b.status().Upgrade, reason)
			})
		})
	}
}

func errorIf(failing bool, text string) error {
	if failing {
		return errors.New(text)
	}
	return nil
}

func TestARollbackEndsARunningTrial(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.upgradeTo(nodetest.Release(revision, nodetest.EtcdVersion))
		b.await("the trial", func() bool { return b.status().Trial })
		_, err := b.Local().Rollback(t.Context(), upgrade.Order{HealthTimeout: 3 * time.Minute}, local.TrialOptions{})
		require.NoError(t, err)
		b.awaitUpgrade(upgrade.RolledBack)
		assert.Contains(t, b.status().Upgrade, "someone ran ctl rollback")
	})
}

func TestASecondTrialStartsThoughTheConfigChangesDuringTheBoot(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.upgradeTo(nodetest.Release(revision, nodetest.EtcdVersion))
		b.await("the trial", func() bool { return b.status().Trial })
		b.cutPower()
		b.PowerCycle() // The trial's other two boots end before an agent starts.
		b.PowerCycle()

		b.Fail("pod network", errors.New("not yet"))
		b.switchOn()
		b.awaitSaid("FAIL  ConfigurePodNetwork")
		require.Equal(t, nodetest.Version, b.status().Version)
		b.Apply("metricsAddress: ':9100'")
		b.awaitSaid("The config has changed")
		b.Fail("pod network", nil)

		b.awaitUpgrade(upgrade.Committed)
		assert.Equal(t, revision, b.status().Version)
	})
}

func TestADamagedSlotThatKeepsTheNodeFromBootingIsLeft(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.upgradeTo(nodetest.Release(revision, nodetest.EtcdVersion))
		b.awaitUpgrade(upgrade.Committed)
		b.cutPower()

		b.atBoot = func() {
			inDamaged := b.Info().Release.Version.String() == revision
			b.damaged.Store(inDamaged)
			b.Fail("start containerd", errorIf(inDamaged, "input/output error"))
		}
		b.switchOn()
		b.awaitReady()
		assert.Equal(t, nodetest.Version, b.status().Version)
	})
}

func TestTheNextMinorTakesOverTheControlPlaneBeforeItsTrial(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.upgradeTo(nodetest.Release(nextMinor, nodetest.EtcdVersion))
		b.awaitSaid("Rebooting to change slots")
		assert.Equal(t, nextMinor, b.controlPlaneVersion())

		b.awaitUpgrade(upgrade.Committed)
		b.awaitReady()
		assert.Equal(t, nextMinor, b.node().Status.NodeInfo.KubeletVersion)
		assert.Len(t, b.backups(), 2, "one is from before the upgrade")
	})
}

func TestAHandOverThatKeepsFailingIsUndoneWithoutAReboot(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.Kubernetes.FailOn("upload-config", errors.New("the API server has hung up"))
		b.upgradeTo(nodetest.Release(nextMinor, nodetest.EtcdVersion))
		b.awaitUpgrade(upgrade.Failed)
		b.awaitReady()
		assert.Contains(t, b.status().Upgrade, "the API server has hung up")
		assert.Equal(t, nodetest.Version, b.controlPlaneVersion())
		assert.EqualValues(t, 1, b.boots.Load())
	})
}

func TestAnImageThatCanNotBeRemovedIsTriedAgain(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.upgradeTo(nodetest.Release(nextMinor, nodetest.EtcdVersion))
		b.awaitUpgrade(upgrade.Committed)
		b.awaitReady()
		assert.Empty(t, b.Take("remove "), "the other slot needs them")

		b.Fail("remove ", errors.New("in use"))
		b.upgradeTo(nodetest.Release(nextMinor+"-r1", nodetest.EtcdVersion))
		b.awaitProblem("PruneImages: ")
		b.Take()
		b.Fail("remove ", nil)
		b.awaitReady()
		assert.Contains(t, b.Take("remove "), "remove "+nodetest.Release(nodetest.Version, "").Kubernetes.Images.Proxy)
	})
}

func TestABootGoesOnBesideTheHandOverThatItResumes(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.Kubernetes.FreezeEtcd(true)
		b.upgradeTo(nodetest.Release(nextMinor, nodetest.EtcdVersion))
		time.Sleep(10 * time.Second)
		b.cutPower()

		// The API server starts later than the hand-over, and kubeadm then takes its time.
		b.atBoot = func() { b.Kubernetes.FreezeEtcd(b.boots.Load() == 2) }
		var slow sync.Once
		b.Kubernetes.Fail(func(call string) error {
			if strings.HasPrefix(call, "kubeadm upgrade") {
				slow.Do(func() { time.Sleep(2 * time.Minute) })
			}
			return nil
		})
		b.Take()
		b.switchOn()
		time.Sleep(10 * time.Second)
		b.Kubernetes.FreezeEtcd(false)
		time.Sleep(time.Minute)
		assert.EqualValues(t, upgrade.Upgrading, b.status().UpgradePhase)
		assert.NotEmpty(t, b.Take("pod network"))
		b.awaitUpgrade(upgrade.Committed)
	})
}

func TestTheDowntimeOfAHandOverIsNoProblem(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		var slow sync.Once
		b.Kubernetes.Fail(func(call string) error {
			if strings.HasSuffix(call, "phase control-plane") {
				slow.Do(func() {
					b.Kubernetes.FreezeEtcd(true)
					time.Sleep(3 * time.Minute)
					assert.Empty(t, b.status().Problems)
					b.Kubernetes.FreezeEtcd(false)
				})
			}
			return nil
		})
		b.upgradeTo(nodetest.Release(nextMinor, nodetest.EtcdVersion))
		b.awaitUpgrade(upgrade.Committed)
		slow.Do(func() { t.Error("kubeadm has not replaced the control plane") })
	})
}
