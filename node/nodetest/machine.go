//go:build linux

// Package nodetest is a machine for the unit tests of the agent and its components. Its disk is an image, and its file
// system a temporary folder. Its kernel, network and programs are in memory, so a test needs no root rights and can
// run under testing/synctest.
package nodetest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/disk/disktest"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/formats"
	"monok8s.io/monok8s/internal/journal"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/kubeadmtest"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/local"
)

// The versions of the release that a Machine has by default.
const Version, EtcdVersion = "v1.36.3", "3.6.17"

// Options say how a Machine is installed. All may be left out.
type Options struct {
	// Spec is the YAML below `spec:` in its config file, not indented.
	Spec string
	// Hostname and Address come from DHCP. They are Box and 192.0.2.10/24 by default.
	Hostname, Address string
	WithoutKubernetes bool
	// Cluster is the API and etcd that it shares with other machines.
	Cluster *kubeadmtest.Cluster
}

// Machine is an installed node. It stands in for the boot loader, init, and all that the agent runs.
type Machine struct {
	*Calls
	Root       string
	Disk       disk.Layout
	Cluster    *kubeadmtest.Cluster
	Kubernetes *kubeadmtest.Node
	Network    *Network
	Kernel     *Kernel
	Supervisor *Supervisor
	Runtime    *Runtime
	USB        *USB
	Addons     *AddonKernel
	Console    Console
	// Serve, if set, may answer a call of Dial. It returns false to leave the call to the Network.
	Serve func(address string, conn net.Conn) bool
	// Reboots has a value once a reboot has been asked for.
	Reboots chan struct{}

	t         *testing.T
	poweredOn atomic.Pointer[time.Time]
}

// Release returns the manifest of a release with Kubernetes.
func Release(version, etcd string) manifest.Manifest {
	m := disktest.Manifest(version)
	m.Formats.Journal, m.Formats.HandOver = journal.Format, formats.HandOver
	m.Formats.Backup, m.Formats.Cluster, m.Formats.Addons = formats.Backup, formats.Cluster, formats.Addons
	m.Formats.Elections = formats.Elections
	m.Kubernetes = new(kubeadmtest.Release(m.Version.Kubernetes().String(), etcd))
	return m
}

// ConfigFile returns a config file with that YAML below `spec:`.
func ConfigFile(spec string) config.File {
	text := "apiVersion: monok8s.io/v1alpha1\nkind: MonoKSConfig\n"
	if spec != "" {
		text += "spec:\n  " + strings.ReplaceAll(spec, "\n", "\n  ") + "\n"
	}
	return config.File{Name: "monok8s.yaml", Data: []byte(text)}
}

// Install returns a machine that has just been switched on for the first time. Init has run, and no agent.
func Install(t *testing.T, options Options) *Machine {
	t.Helper()
	// A socket's path must be short, and t.TempDir's may not be.
	root, err := os.MkdirTemp("", "node")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(root)) })
	m := &Machine{Calls: new(Calls), Root: root, Cluster: options.Cluster, Reboots: make(chan struct{}, 1), t: t}
	if m.Cluster == nil {
		m.Cluster = kubeadmtest.NewCluster(t)
	}
	m.Kubernetes = m.Cluster.AddNode(state.Root(root))
	m.Network = &Network{calls: m.Calls, state: netcfg.State{
		Hostname: cmp.Or(options.Hostname, "Box"), Iface: "eth0", DHCP: true,
		Address: netip.MustParsePrefix(cmp.Or(options.Address, "192.0.2.10/24")),
	}}
	m.Kernel = &Kernel{calls: m.Calls, root: root}
	m.Addons = &AddonKernel{calls: m.Calls}
	m.USB = &USB{calls: m.Calls}
	m.Supervisor = &Supervisor{calls: m.Calls, kubernetes: m.Kubernetes}
	m.Runtime = &Runtime{calls: m.Calls, name: "containerd", supervisor: m.Supervisor, kubernetes: m.Kubernetes}

	release := Release(Version, EtcdVersion)
	if options.WithoutKubernetes {
		release.Kubernetes = nil
	}
	require.NoError(t, disk.Install(t.Context(), disk.InstallOptions{
		Disk: m.Path("disk"), Image: disktest.Release(t, release), Config: []disk.File{disk.File(ConfigFile(options.Spec))},
	}))
	m.Disk, err = disk.Read(m.Path("disk"))
	require.NoError(t, err)
	m.PowerCycle()
	return m
}

// Path returns where one of the node's fixed paths is.
func (m *Machine) Path(path string) string { return filepath.Join(m.Root, path) }

// WriteFile writes a file at one of the node's fixed paths.
func (m *Machine) WriteFile(path, content string) {
	m.t.Helper()
	require.NoError(m.t, os.MkdirAll(filepath.Dir(m.Path(path)), 0o755))
	require.NoError(m.t, os.WriteFile(m.Path(path), []byte(content), 0o644))
}

// ReadFile reads the file at one of the node's fixed paths.
func (m *Machine) ReadFile(path string) string {
	m.t.Helper()
	content, err := os.ReadFile(m.Path(path))
	require.NoError(m.t, err)
	return string(content)
}

// PowerCycle switches the machine off and on, and does the work of the boot loader and of init.
func (m *Machine) PowerCycle() {
	m.t.Helper()
	m.Supervisor.StopAll()
	m.Kubernetes.PowerOff()
	require.NoError(m.t, os.RemoveAll(m.Path(paths.Run)))
	for _, dir := range []string{paths.Run, paths.State, paths.Kubernetes} {
		require.NoError(m.t, os.MkdirAll(m.Path(dir), 0o755))
	}
	before, err := m.Disk.State().Read()
	require.NoError(m.t, err)
	slot, after := before.Next()
	require.NoError(m.t, m.Disk.State().Write(after))
	release, err := m.Disk.Manifest(slot)
	require.NoError(m.t, err)
	record := boot.Record{Slot: slot, Trial: after.Trial == slot, Manifest: release, Disk: m.Disk, Verity: true}
	require.NoError(m.t, record.WriteFile(m.Path(paths.BootRecord)))
	m.FillSlot(m.Root, release)

	id := rand.Text()
	m.WriteFile("/proc/sys/kernel/random/boot_id", id)
	m.SetAvailableMemory(MemoryMiB / 2)
	m.Kubernetes.SetBootID(id)
	m.poweredOn.Store(new(time.Now()))
}

// MemoryMiB is the size of a Machine's memory.
const MemoryMiB = 2000

// SetAvailableMemory sets what the kernel says that programs can still get.
func (m *Machine) SetAvailableMemory(mib int) {
	m.t.Helper()
	m.WriteFile("/proc/meminfo", fmt.Sprintf("MemTotal: %d kB\nMemAvailable: %d kB\n", MemoryMiB<<10, mib<<10))
}

// FillSlot puts a release's container images below root, where its mounted slot would have them.
func (m *Machine) FillSlot(root string, release manifest.Manifest) {
	m.t.Helper()
	images := filepath.Join(root, paths.SlotImages)
	require.NoError(m.t, os.RemoveAll(images))
	if release.Kubernetes != nil {
		kubeadmtest.SeedImages(m.t, images, release.Kubernetes.Images.All()...)
	}
}

// SetClockBack has the effect of that on the uptime. The test's own clock can't go back.
func (m *Machine) SetClockBack(by time.Duration) { m.poweredOn.Store(new(m.poweredOn.Load().Add(-by))) }

func (m *Machine) uptime() time.Duration { return time.Since(*m.poweredOn.Load()) }

func (m *Machine) reboot() error {
	if err := m.record("reboot"); err != nil {
		return err
	}
	select {
	case m.Reboots <- struct{}{}:
	default:
	}
	return nil
}

// Dial is Network.Dial, except that a frozen kubelet accepts a connection and never reads from it.
func (m *Machine) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if address == "127.0.0.1:10248" && m.Supervisor.isFrozen(kubeadm.KubeletName) {
		conn, _ := net.Pipe()
		return conn, nil
	}
	if client, server := net.Pipe(); m.Serve != nil && m.Serve(address, server) {
		return client, nil
	}
	return m.Network.Dial(ctx, network, address)
}

// Info returns the facts of this boot.
func (m *Machine) Info() host.Info {
	m.t.Helper()
	info, err := host.Read(m.Root)
	require.NoError(m.t, err)
	info, err = info.Describe(m.t.Context())
	require.NoError(m.t, err)
	info.Uptime, info.Reboot, info.Tools = m.uptime, m.reboot, m.Kubernetes.Tools()
	return info
}

// Local returns the machine as a command sees it.
func (m *Machine) Local() local.Node {
	return local.Node{
		Root: m.Root, Uptime: m.uptime, Reboot: m.reboot, Tools: m.Kubernetes.Tools(), ConnectRuntime: m.Runtime.Connect,
		Dial: m.Dial,
	}
}

// Host returns a Host with the config in force, for the test of one component. Its tasks stop when the test ends.
func (m *Machine) Host() *host.Host { return m.HostWith(m.Info()) }

// HostWith is Host with other facts.
func (m *Machine) HostWith(info host.Info) *host.Host {
	m.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	h, _ := host.New(ctx, info, &m.Console)
	m.t.Cleanup(func() {
		cancel()
		require.Empty(m.t, h.Tasks.Wait(time.Minute), "these tasks did not stop")
	})
	require.NoError(m.t, (&host.ConfigLoader{Host: h}).Load(ctx))
	return h
}

// HostedHost is Host for an agent under another init, with that YAML below `spec:` in its config file.
func (m *Machine) HostedHost(spec string) *host.Host {
	m.t.Helper()
	info := m.Info()
	info.Boot = boot.Record{}
	m.WriteFile("/etc/monok8s/monok8s.yaml", string(ConfigFile(spec).Data))
	return m.HostWith(info)
}

// Apply runs `ctl config apply` with that YAML below `spec:`.
func (m *Machine) Apply(spec string) {
	m.t.Helper()
	_, err := m.Local().ApplyConfig(m.t.Context(), []config.File{ConfigFile(spec)}, 0)
	require.NoError(m.t, err)
	m.TouchConfig()
}

// TouchConfig makes the agent notice a new config. It goes by the file's time, and the kernel doesn't know the test's
// clock.
func (m *Machine) TouchConfig() {
	m.t.Helper()
	require.NoError(m.t, os.Chtimes(m.Path(paths.Config+"/config.json"), time.Now(), time.Now()))
}

// Console holds what the agent has said. It is safe for concurrent use.
type Console struct {
	mu   sync.Mutex
	text strings.Builder
}

func (c *Console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.Write(p)
}

func (c *Console) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.String()
}
