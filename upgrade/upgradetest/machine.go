// Package upgradetest runs an upgrade.Updater on a disk image in a temporary folder, with no root rights.
package upgradetest

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/journal"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/upgrade"
)

// Manifest returns the manifest of a release with Kubernetes.
func Manifest(v string) manifest.Manifest {
	m := disktest.Manifest(v)
	m.Formats.Journal, m.Kubernetes = journal.Format, &manifest.Kubernetes{Version: m.Version.Kubernetes()}
	return m
}

// OrderFor packs a small release with that manifest, and returns an order for it.
func OrderFor(t *testing.T, m manifest.Manifest) upgrade.Order {
	return upgrade.Order{
		Key: rand.Text(), Source: disktest.Release(t, m), Version: m.Version, HealthTimeout: time.Minute,
		Retry: retry.Backoff{Attempts: 1},
	}
}

// Machine is a node on a disk image. It stands in for the boot loader and init.
type Machine struct {
	upgrade.Updater
	// Cluster is what the Updater reads as the state of its cluster.
	Cluster upgrade.ClusterState
	t       *testing.T
}

// Install returns a booted machine with that version in slot A.
func Install(t *testing.T, v string) *Machine {
	t.Helper()
	m := &Machine{t: t, Updater: upgrade.Updater{Root: t.TempDir()}}
	m.ReadCluster = func() upgrade.ClusterState { return m.Cluster }
	require.NoError(t, os.MkdirAll(filepath.Join(m.Root, paths.Run), 0o755))
	path := filepath.Join(m.Root, "disk")
	require.NoError(t, disk.Install(t.Context(), disk.InstallOptions{Disk: path, Image: disktest.Release(t, Manifest(v))}))
	var err error
	m.Boot.Disk, err = disk.Read(path)
	require.NoError(t, err)
	m.Reboot()
	return m
}

// Reboot boots the machine and recovers, as the agent's first step does.
func (m *Machine) Reboot() {
	m.t.Helper()
	m.Start()
	require.False(m.t, m.MustRecover(), "a fresh boot wants to reboot")
}

// Start boots the machine as far as init.
func (m *Machine) Start() {
	m.t.Helper()
	layout := m.Boot.Disk
	state, _ := layout.State().Read() // The zero state stands for none.
	slot, next := state.Next()
	if next != state {
		require.NoError(m.t, layout.State().Write(next))
	}
	running, err := layout.Manifest(slot)
	require.NoError(m.t, err)
	m.Boot, m.BootID = boot.Record{Slot: slot, Trial: next.Trial == slot, Manifest: running, Disk: layout}, rand.Text()
}

// MustRecover recovers, and reports whether a reboot is due.
func (m *Machine) MustRecover() (reboot bool) {
	m.t.Helper()
	reboot, err := m.Recover(m.t.Context())
	require.NoError(m.t, err)
	return reboot
}

// Arm stages that version and puts it on trial for the next boot.
func (m *Machine) Arm(v string) upgrade.Order {
	m.t.Helper()
	order := OrderFor(m.t, Manifest(v))
	require.NoError(m.t, m.Stage(m.t.Context(), order, nil))
	require.NoError(m.t, m.BeginTrial(m.t.Context(), order, true))
	return order
}

// LastAttempt returns the attempt in the journal.
func (m *Machine) LastAttempt() upgrade.Attempt {
	m.t.Helper()
	attempt, err := m.Attempt()
	require.NoError(m.t, err)
	return attempt
}

// ChangeState edits the boot state.
func (m *Machine) ChangeState(change func(bootenv.State) bootenv.State) {
	m.t.Helper()
	require.NoError(m.t, m.Boot.Disk.State().Update(func(s bootenv.State) (bootenv.State, error) {
		return change(s), nil
	}))
}

// Corrupt damages copies of the boot state.
func (m *Machine) Corrupt(first, second bool) {
	for i, corrupt := range []bool{first, second} {
		if corrupt {
			m.Overwrite(bootenv.DiskOffset+int64(i)*bootenv.CopyDistance, []byte("rot"))
		}
	}
}

// Overwrite writes to the disk image.
func (m *Machine) Overwrite(offset int64, data []byte) {
	file, err := os.OpenFile(m.Boot.Disk.Path, os.O_WRONLY, 0)
	require.NoError(m.t, err)
	defer file.Close()
	_, err = file.WriteAt(data, offset)
	require.NoError(m.t, err)
}

// Healthy returns a health check that passes at once.
func Healthy() upgrade.Proof {
	return upgrade.Proof{Healthy: func(context.Context, bool) error { return nil }, Uptime: func() time.Duration {
		return 0
	}}
}

// BeginTrial is Begin for a release that needs no hand-over.
func (m *Machine) BeginTrial(ctx context.Context, order upgrade.Order, gatewayAnswers bool) error {
	reboot, err := m.Begin(ctx, order, gatewayAnswers)
	if err == nil && !reboot {
		return errors.New("it went to a hand-over")
	}
	return err
}

// UpgradeTo takes the machine through a whole upgrade to that version.
func (m *Machine) UpgradeTo(v string) {
	m.t.Helper()
	m.Arm(v)
	m.Reboot()
	require.NoError(m.t, m.Verify(context.Background(), Healthy()))
}
