//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/netcfg"
)

// hostNetworkEvery is how soon the agent follows a change that the system made to its network.
const hostNetworkEvery = 10 * time.Second

// hosted reports whether the agent runs under another init, such as OpenRC.
// There are no slots then, and the system's packages stand for the release.
func (n *node) hosted() bool { return n.boot.Slot == bootenv.NoSlot }

// describeHost changes nothing, so `ctl agent` does no harm on a workstation.
func describeHost(ctx context.Context, seeded []string) (image.Manifest, error) {
	runtime, runtimeErr := cri.Installed()
	kubernetes, kubeErr := kubeadm.Installed(ctx, kubeadm.SystemTools(), "/", seeded)
	err := errors.Join(runtimeErr, kubeErr)
	if os.Geteuid() != 0 {
		err = errors.Join(err, errors.New("the agent must run as root"))
	}
	if err != nil {
		return image.Manifest{}, fmt.Errorf("ctl is not this machine's init, and the system lacks what the agent needs:\n%w", err)
	}
	return image.Manifest{Version: kubernetes.Version, Runtime: runtime.Name, Kubernetes: &kubernetes}, nil
}

// prepareHost does what our own init would have: volumes are mounted in one
// mount namespace and used in another.
func prepareHost(context.Context) error {
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err != nil {
		return errors.New("/sys/fs/cgroup is not cgroup v2; with OpenRC, set rc_cgroup_mode=\"unified\" in /etc/rc.conf and reboot")
	}
	if err := unix.Mount("", "/", "", unix.MS_SHARED|unix.MS_REC, ""); err != nil {
		return fmt.Errorf("sharing the mounts: %w", err)
	}
	return nil
}

// checkUnserved keeps the agent from starting a second runtime on the system's socket and store.
func checkUnserved(ctx context.Context, runtime, endpoint string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(endpoint, "unix://"))
	if err != nil {
		return ctx.Err()
	}
	return errors.Join(fmt.Errorf("%s is served already, and the agent runs its own %s; stop and disable the system's service", endpoint, runtime), conn.Close())
}

// followHostNetwork leaves addresses, routes and names to the system.
func (n *node) followHostNetwork(ctx context.Context) error {
	look := func() error {
		state, err := netcfg.Observe(networkSettings(n.spec().Network), "/etc")
		if err != nil {
			return err
		}
		return n.follow(state)
	}
	if err := look(); err != nil {
		return err
	}
	n.tasks.start(ctx, taskNetwork, func(ctx context.Context) {
		for retry.Sleep(ctx, hostNetworkEvery) == nil {
			if err := look(); err != nil {
				slog.Warn("following the system's network", "cause", err)
			}
		}
	})
	return nil
}
