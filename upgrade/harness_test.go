package upgrade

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
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/journal"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
)

func manifest(v string) image.Manifest {
	m := disktest.Manifest(v)
	m.Formats.Journal, m.Kubernetes = journal.Format, &image.Kubernetes{Version: m.Version.Kubernetes()}
	return m
}

func orderFor(t *testing.T, m image.Manifest) Order {
	return Order{Key: rand.Text(), Source: disktest.Release(t, m), Version: m.Version, HealthTimeout: time.Minute, Retry: retry.Backoff{Attempts: 1}}
}

// machine is a node on a disk image. It plays firmware and init.
type machine struct {
	Updater
	t *testing.T
}

func install(t *testing.T, v string) *machine {
	t.Helper()
	m := &machine{t: t, Updater: Updater{Root: t.TempDir()}}
	require.NoError(t, os.MkdirAll(filepath.Join(m.Root, paths.Run), 0o755))
	path := filepath.Join(m.Root, "disk")
	require.NoError(t, disk.Install(t.Context(), disk.InstallOptions{Disk: path, Image: disktest.Release(t, manifest(v))}))
	var err error
	m.Boot.Disk, err = disk.Read(path)
	require.NoError(t, err)
	m.reboot()
	return m
}

// reboot goes as far as the agent's first step.
func (m *machine) reboot() {
	m.t.Helper()
	m.start()
	require.False(m.t, m.recover(), "a fresh boot wants to reboot")
}

// start goes as far as init.
func (m *machine) start() {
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

func (m *machine) recover() (reboot bool) {
	m.t.Helper()
	reboot, err := m.Recover(m.t.Context())
	require.NoError(m.t, err)
	return reboot
}

func (m *machine) arm(v string) Order {
	m.t.Helper()
	order := orderFor(m.t, manifest(v))
	require.NoError(m.t, m.Stage(m.t.Context(), order, nil))
	require.NoError(m.t, m.beginTrial(m.t.Context(), order, true))
	return order
}

func (m *machine) attempt() Attempt {
	m.t.Helper()
	attempt, err := m.Attempt()
	require.NoError(m.t, err)
	return attempt
}

func (m *machine) change(change func(bootenv.State) bootenv.State) {
	m.t.Helper()
	require.NoError(m.t, m.Boot.Disk.State().Update(func(s bootenv.State) (bootenv.State, error) { return change(s), nil }))
}

// rot damages copies of the boot state.
func (m *machine) rot(first, second bool) {
	for i, rots := range []bool{first, second} {
		if rots {
			m.overwrite(bootenv.DiskOffset+int64(i)*bootenv.CopyDistance, []byte("rot"))
		}
	}
}

func (m *machine) overwrite(offset int64, data []byte) {
	file, err := os.OpenFile(m.Boot.Disk.Path, os.O_WRONLY, 0)
	require.NoError(m.t, err)
	defer file.Close()
	_, err = file.WriteAt(data, offset)
	require.NoError(m.t, err)
}

func healthy() Proof {
	return Proof{Healthy: func(context.Context, bool) error { return nil }, Uptime: func() time.Duration { return 0 }}
}

// beginTrial is Begin for a release that needs no hand-over.
func (u Updater) beginTrial(ctx context.Context, order Order, gatewayAnswers bool) error {
	reboot, err := u.Begin(ctx, order, gatewayAnswers)
	if err == nil && !reboot {
		return errors.New("it went to a hand-over")
	}
	return err
}
