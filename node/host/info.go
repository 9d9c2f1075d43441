//go:build linux

package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/reserve"
	"monok8s.io/monok8s/internal/uptime"
	"monok8s.io/monok8s/internal/users"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/upgrade"
)

// Info holds the facts about a machine that don't change during a boot. Commands that run outside the agent use it too.
type Info struct {
	// Root is where the node's file system is: "/" on the node itself.
	Root string
	// Boot is empty under another init.
	Boot   boot.Record
	BootID string
	// Release is the running one. Under another init, Describe makes it from the system's packages.
	Release manifest.Manifest
	// Seeded lists the container images that came with the release. Describe sets it, and Runtime.
	Seeded  []string
	Runtime cri.Runtime
	// Size is the machine's. Describe sets it too.
	Size reserve.Machine
	// Uptime is the clock for deadlines. Setting the date doesn't change it.
	Uptime func() time.Duration
	// Reboot asks init for a reboot, and returns at once.
	Reboot func() error
	// Tools run kubeadm, and connect to etcd and the API server.
	Tools kubeadm.Tools
}

// Read returns what init recorded about this boot.
func Read(root string) (Info, error) {
	info := Info{Root: root, Uptime: uptime.Now, Reboot: boot.Reboot, Tools: kubeadm.SystemTools()}
	record, err := boot.ReadFile(info.Path(paths.BootRecord))
	if err != nil {
		return info, err
	}
	info.Boot = *cmp.Or(record, new(boot.Record))
	info.Release = info.Boot.Manifest
	info.BootID, err = boot.ID(root)
	return info, err
}

// Describe adds the release's images, its container runtime and the machine's size. It changes nothing on the machine,
// so `ctl agent` does no harm on a workstation.
func (i Info) Describe(ctx context.Context) (_ Info, err error) {
	i.Seeded, err = seed.Layout(i.Path(paths.SlotImages)).Refs()
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // A system with its own init may have no images.
		return i, err
	}
	if i.Hosted() {
		if i.Release, err = i.installedRelease(ctx); err != nil {
			return i, err
		}
	}
	memory, err := reserve.ReadMemory(i.Root)
	if err != nil {
		return i, err
	}
	i.Size = reserve.Machine{Memory: memory.Total, CPUs: runtime.NumCPU()}
	i.Runtime, err = cri.Named(i.Release.Runtime)
	return i, err
}

func (i Info) installedRelease(ctx context.Context) (manifest.Manifest, error) {
	engine, runtimeErr := cri.Installed()
	kubernetes, kubeErr := kubeadm.Installed(ctx, i.Tools, i.State(), i.Seeded)
	err := errors.Join(runtimeErr, kubeErr)
	if os.Geteuid() != 0 {
		err = errors.Join(err, errors.New("the agent must run as root"))
	}
	if err != nil {
		return manifest.Manifest{},
			fmt.Errorf("ctl is not this machine's init, and the system lacks what the agent needs:\n%w", err)
	}
	return manifest.Manifest{Version: kubernetes.Version, Runtime: engine.Name, Kubernetes: &kubernetes}, nil
}

// Path returns where one of the node's fixed paths is.
func (i Info) Path(path string) string { return filepath.Join(i.Root, path) }

// Exists reports whether one of the node's fixed paths is there.
func (i Info) Exists(path string) bool {
	_, err := os.Stat(i.Path(path))
	return err == nil
}

// Hosted reports whether the agent runs under another init, such as OpenRC. There are no slots then.
func (i Info) Hosted() bool { return i.Boot.Slot == bootenv.NoSlot }

// PodsMayRun reports whether a kubelet has been started in this boot, by this agent or an earlier one.
func (i Info) PodsMayRun() bool { return i.Exists(paths.KubeletRan) }

// Updater returns the updater of this machine's slots.
func (i Info) Updater() upgrade.Updater {
	updater := upgrade.Updater{Boot: i.Boot, BootID: i.BootID, Root: i.Root, ReadCluster: i.clusterState}
	updater.Boot.Manifest = i.Release
	return updater
}

func (i Info) clusterState() upgrade.ClusterState {
	root := i.State()
	list, _ := users.Read(i.Path(paths.Users)) // A damaged list counts as retired.
	return upgrade.ClusterState{
		Encrypts: root.Exists(state.EncryptionConfig), Retired: list.Retired,
		ControlPlane: root.ControlPlaneVersion(), HasOthers: root.Journal().HasOthers(), EtcdSize: etcd.DataOf(root).Size(),
	}
}

// State returns the files of the node's Kubernetes.
func (i Info) State() state.Root { return state.Root(i.Root) }

// Cluster returns the node's Kubernetes, with the given settings. The release must have one.
func (i Info) Cluster(spec v1alpha1.MonoKSConfigSpec) kubeadm.Cluster {
	return kubeadm.Cluster{
		Spec: spec, Release: *i.Release.Kubernetes, Root: i.State(), Slot: string(i.Boot.Slot), Tools: i.Tools,
		Size: i.Size,
		Say:  func(format string, args ...any) { slog.Info(fmt.Sprintf(format, args...)) },
	}
}

// NextRelease returns the manifest of the slot that boots next, if the boot state and the slot can be read.
func (i Info) NextRelease() (next manifest.Manifest, known bool) {
	if i.Hosted() {
		return next, false
	}
	bootState, _ := i.Boot.Disk.State().Read() // Without a state, no slot has a manifest.
	slot, _ := bootState.Next()
	next, err := i.Boot.Disk.Manifest(slot)
	return next, err == nil
}

// UpgradePhase returns the phase of the latest upgrade. It is empty if there was none, or its journal can't be read.
func (i Info) UpgradePhase() upgrade.Phase {
	attempt, _ := i.Updater().Attempt() // The node's status reports a journal that can't be read.
	return attempt.Phase
}

// UpgradeUnderWay reports whether the control plane is being upgraded, or a release is on trial.
func (i Info) UpgradeUnderWay() bool {
	phase := i.UpgradePhase()
	return phase == upgrade.Upgrading || phase == upgrade.OnTrial
}
