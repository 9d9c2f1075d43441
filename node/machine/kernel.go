//go:build linux

// Package machine prepares the machine below Kubernetes: the kernel's settings, the clock, storage, and the services
// of the user's config.
package machine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/sysctl"
	"monok8s.io/monok8s/node/host"
)

// Forwarder turns on the forwarding of packets that pods need.
type Forwarder interface {
	EnableForwarding() error
	RestoreForwarding() error
}

// Kernel owns the kernel's modules and sysctls.
type Kernel struct {
	Host    *host.Host
	Linux   KernelCalls
	Network Forwarder
}

// KernelCalls is what Kernel needs of Linux.
type KernelCalls interface {
	Modprobe(ctx context.Context, args ...string) error
	Mount(source, target, fsType string, flags uintptr) error
}

// Prepare is the step that loads the modules that Kubernetes needs and the kernel wouldn't load by itself.
func (k *Kernel) Prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	if !k.Host.Spec().SharedKernel {
		if err := k.Linux.Modprobe(ctx, "-a", "br_netfilter", "nf_conntrack"); err != nil {
			return err
		}
	}
	return k.Network.EnableForwarding()
}

// Tune is the step that applies the config's modules and sysctls. It unloads no module, since one may be in use.
func (k *Kernel) Tune(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	var errs []error
	spec := k.Host.Spec()
	for _, module := range spec.KernelModules {
		if err := k.Linux.Modprobe(ctx, module); err != nil {
			errs = append(errs, fmt.Errorf("spec.kernelModules: %s: %w", module, err))
		}
	}
	if err := sysctl.Sync(k.Host.Path("/proc/sys"), k.Host.Path(paths.Run+"/sysctls.json"), spec.Sysctls); err != nil {
		errs = append(errs, fmt.Errorf("spec.sysctls: %w", err))
	}
	// A sysctl that has left the config gets its old value back, which may be from before pods needed it.
	return errors.Join(append(errs, k.Network.RestoreForwarding(), k.raiseLimits())...)
}

// podLimits are for 110 pods. The kernel's own suit one user: most pods run as root, and share root's inotify limits.
// A limit takes no memory until it is used.
var podLimits = map[string]int64{
	"fs.inotify.max_user_instances":     8192,
	"fs.inotify.max_user_watches":       524288,
	"fs.aio-max-nr":                     1048576,
	"kernel.pid_max":                    262144,
	"net.ipv4.neigh.default.gc_thresh2": 4096,
	"net.ipv4.neigh.default.gc_thresh3": 8192,
	"net.ipv6.neigh.default.gc_thresh2": 4096,
	"net.ipv6.neigh.default.gc_thresh3": 8192,
}

// raiseLimits leaves a limit that the config sets.
func (k *Kernel) raiseLimits() (err error) {
	spec := k.Host.Spec()
	if spec.SharedKernel || k.Host.Release.Kubernetes == nil {
		return nil
	}
	for name, least := range podLimits {
		if spec.Sysctls[name] == "" && spec.Sysctls[strings.ReplaceAll(name, ".", "/")] == "" {
			err = errors.Join(err, sysctl.Raise(k.Host.Path("/proc/sys"), name, least))
		}
	}
	return err
}

// PrepareHost is the step that does what our own init would have done, under another init.
func (k *Kernel) PrepareHost(context.Context) error {
	if !k.Host.Exists("/sys/fs/cgroup/cgroup.controllers") {
		return errors.New(
			`/sys/fs/cgroup is not cgroup v2; with OpenRC, set rc_cgroup_mode="unified" in /etc/rc.conf and reboot`)
	}
	// Volumes are mounted in one mount namespace and used in another.
	if err := k.Linux.Mount("", k.Host.Root, "", unix.MS_SHARED|unix.MS_REC); err != nil {
		return fmt.Errorf("sharing the mounts: %w", err)
	}
	return nil
}
