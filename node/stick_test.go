//go:build linux

package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/local"
	"monok8s.io/monok8s/node/nodetest"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/upgrade"
)

// publisher writes releases to sticks. Without a key it doesn't sign them.
type publisher struct {
	t   *testing.T
	key *image.PrivateKey
}

func newPublisher(t *testing.T) publisher {
	key, err := image.GenerateKey()
	require.NoError(t, err)
	return publisher{t, key}
}

func (p publisher) trusted() string { return fmt.Sprintf("trustedReleaseKeys: [%s]\n", p.key.Public()) }

// stick returns a folder with a file VERSION.img.zst for each version.
func (p publisher) stick(versions ...string) string {
	folder := p.t.TempDir()
	for _, version := range versions {
		p.write(filepath.Join(folder, version+".img.zst"), nodetest.Release(version, nodetest.EtcdVersion))
	}
	return folder
}

func (p publisher) write(path string, release manifest.Manifest) {
	slot := disktest.Ext4(p.t)
	release, err := disk.SealSlot(slot, release, nil)
	require.NoError(p.t, err)
	require.NoError(p.t, image.Pack(p.t.Context(), slot, path, release, image.PackOptions{Key: p.key, Quick: true}))
}

func (b *box) awaitStick(words string) {
	b.t.Helper()
	b.await("the stick's "+words, func() bool { return strings.Contains(b.status().Stick, words) })
	assert.Contains(b.t, b.Console.String(), words)
}

func TestTheNewestSignedReleaseOnAStickIsInstalledOnce(t *testing.T) {
	story(t, func(t *testing.T) {
		const newest = nodetest.Version + "-r2"
		p := newPublisher(t)
		folder := p.stick("v1.36.2", revision, newest)
		publisher{t: t}.write(folder+"/unsigned.img.zst", nodetest.Release(nodetest.Version+"-r9", nodetest.EtcdVersion))
		b := install(t, nodetest.Options{Spec: p.trusted()})
		b.USB.Plug(folder)
		b.switchOn()
		b.awaitUpgrade(upgrade.Committed)
		console := b.Console.String()
		assert.Less(t, strings.Index(console, "is Ready"), strings.Index(console, "USB stick: reading"))
		assert.Equal(t, newest, b.status().Version)
		b.awaitSaid("USB stick: " + newest + " is committed in slot B")
		b.awaitStick("the release is not signed")
		assert.NoFileExists(t, b.Path(paths.StickCopy))

		require.NoError(t, errors.Join(os.Remove(folder+"/unsigned.img.zst"), os.Remove(folder+"/"+revision+".img.zst")))
		_, err := b.Local().Rollback(t.Context(), upgrade.Order{HealthTimeout: 3 * time.Minute}, local.TrialOptions{})
		require.NoError(t, err)
		b.awaitStick("was rolled back, so it is not tried again")
		time.Sleep(3 * time.Minute)
		assert.Equal(t, nodetest.Version, b.status().Version)
		assert.Equal(t, status.Ready, b.status().Phase)
	})
}

func TestAReleaseThatFailedItsTrialIsNotTriedAgain(t *testing.T) {
	story(t, func(t *testing.T) {
		p := newPublisher(t)
		b := ready(t, nodetest.Options{Spec: p.trusted()})
		b.atBoot = func() { b.damaged.Store(b.Info().Release.Version.String() == revision) }
		folder := p.stick(revision)
		b.USB.Plug(folder)
		b.awaitProblem("it is not tried again, because " + revision + " rolled back")
		b.USB.Pull()
		b.awaitReady()

		// The journal forgets it at the next attempt.
		refused := nodetest.Release(nodetest.Version+"-r2", nodetest.EtcdVersion)
		refused.Kubernetes = nil
		other := t.TempDir()
		p.write(other+"/bare.img.zst", refused)
		b.USB.Plug(other)
		b.awaitProblem("was refused")
		time.Sleep(3 * time.Minute)
		assert.Equal(t, 2, b.USB.Mounts(), "once to list, and once to copy")
		b.USB.Plug(folder)
		b.awaitProblem("it is not tried again")
		assert.EqualValues(t, 3, b.boots.Load())
	})
}

func TestAStickIsNotMountedWithoutKeysOrAgainstTheConfig(t *testing.T) {
	story(t, func(t *testing.T) {
		p := newPublisher(t)
		b := ready(t, nodetest.Options{})
		b.USB.Plug(p.stick(revision))
		b.awaitStick("ignored, because the config has no spec.trustedReleaseKeys")
		assert.Equal(t, status.Ready, b.status().Phase)
		for _, spec := range []string{"ignoreUSBSticks: true", "disks: [{device: /dev/sda, mountPoint: /mnt/a}]"} {
			b.Apply(p.trusted() + spec)
			time.Sleep(3 * time.Minute)
			assert.Zero(t, b.USB.Mounts(), spec)
		}
		b.Apply(p.trusted())
		b.awaitUpgrade(upgrade.Committed)
	})
}

func TestAStickThatIsPulledOutHalfWayLosesNothing(t *testing.T) {
	story(t, func(t *testing.T) {
		const next = nodetest.Version + "-r2"
		p := newPublisher(t)
		b := ready(t, nodetest.Options{Spec: p.trusted()})
		b.USB.Plug(p.stick(revision))
		b.awaitUpgrade(upgrade.Committed)
		folder := p.stick(next)
		b.USB.PlugAndWatch(folder, func(mounts int) {
			if mounts == 2 {
				assert.NoError(t, os.Truncate(filepath.Join(folder, next+".img.zst"), 1000))
			}
		})
		b.awaitProblem(next + ".img.zst")
		b.USB.Pull()
		b.awaitReady()
		previous, err := b.Disk.Manifest("A")
		require.NoError(t, err)
		assert.Equal(t, nodetest.Version, previous.Version.String(), "the way back is still there")

		b.USB.Plug(p.stick(next))
		b.await("the next release", func() bool { return b.status().Version == next })
	})
}

func TestAStickMendsANodeThatNeverGetsReady(t *testing.T) {
	story(t, func(t *testing.T) {
		p := newPublisher(t)
		b := install(t, nodetest.Options{Spec: p.trusted()})
		b.atBoot = func() { b.Fail("pod network", errorIf(b.Info().Boot.Slot == "A", "no bridge")) }
		b.USB.Plug(p.stick(revision))
		b.switchOn()
		b.awaitStick("waits for the end of the boot")
		b.awaitUpgrade(upgrade.Committed)
	})
}

func TestAStickTakesItsTurnInACluster(t *testing.T) {
	story(t, func(t *testing.T) {
		p, s := newPublisher(t), newSite(t)
		s.controlPlane(1)
		b := s.add(4, p.trusted()+"clusterRole: worker\ndiscoveryTokenCACertHash: "+s.caHash())
		b.awaitReady()
		b.USB.Plug(p.stick(revision))
		b.awaitSaid("USB stick: " + revision + " is staged in slot B, and waits for its turn")
		b.USB.Pull()
		b.awaitUpgrade(upgrade.Committed)
	})
}

func TestAFileOnAStickStaysText(t *testing.T) {
	story(t, func(t *testing.T) {
		p := newPublisher(t)
		b := ready(t, nodetest.Options{Spec: p.trusted(), WithoutKubernetes: true})
		folder := t.TempDir()
		require.NoError(t, os.WriteFile(folder+"/a\x1b[2J\nforged.IMG.ZST", []byte("hello"), 0o644))
		b.USB.Plug(folder)
		b.awaitStick(`/dev/sda: a\x1b[2J forged.IMG.ZST: not a release but text`)
	})
}
