//go:build linux

package network

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"time"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

// servedFile names the nameservers that this boot's DNS pods were started with. It outlasts the agent, as they do.
const servedFile = paths.Run + "/dns-pods-nameservers"

// Resolver keeps the cluster's DNS pods on this node asking the node's nameservers. A pod gets a copy of resolv.conf
// when it starts, so they must start again when the nameservers change.
type Resolver struct {
	Host        *host.Host
	Management  *Management
	StopDNSPods func(context.Context) (int, error)
}

// Follow is the step that starts to watch the nameservers. It must first run before the kubelet does.
func (r *Resolver) Follow(ctx context.Context) error {
	r.Host.Tasks.StartLoop(tasks.Loop{
		Name: "giving the cluster's DNS the new nameservers", Run: r.sync, Every: 10 * time.Second, Failed: r.sync(ctx),
	})
	return nil
}

func (r *Resolver) sync(ctx context.Context) error {
	servers := r.Management.PodNameservers()
	slices.SortFunc(servers, netip.Addr.Compare) // Some DHCP servers change the order in each answer.
	now := fmt.Sprint(servers)
	served, err := os.ReadFile(r.Host.Path(servedFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil || string(served) == now:
		return err
	default:
		ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
		defer cancel()
		stopped, err := r.StopDNSPods(ctx)
		if err != nil {
			return err
		}
		if stopped > 0 {
			// Act reports its own failure.
			_ = r.Host.Act(status.DNSRestarted, "CoreDNS", "restarted the cluster's DNS for the new nameservers %s", now)
		}
	}
	return durable.WriteFile(r.Host.Path(servedFile), []byte(now), 0o644)
}
