//go:build linux

package network

import (
	"context"
	"time"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

// PathKernel is what Path needs of the network stack.
type PathKernel interface {
	LargestPacket(context.Context, netcfg.State) (int, error)
}

// Path watches for a way to the gateway that passes small packets and drops large ones. Such a node answers pings and
// gets its lease, but its downloads stall.
type Path struct {
	Host       *host.Host
	Kernel     PathKernel
	Management *Management
}

// Watch starts the checks.
func (p *Path) Watch() {
	p.Host.Tasks.StartLoop(tasks.Loop{
		Name: "checking the way to the gateway", Every: 2 * time.Minute, Retry: retry.Every(30 * time.Second),
		Grace: 30 * time.Second, Run: p.check,
	})
}

func (p *Path) check(ctx context.Context) error {
	state := p.Management.State()
	size, err := p.Kernel.LargestPacket(ctx, state)
	if err != nil || size == 0 {
		return err
	}
	return status.NarrowPath(state.Gateway.String(), size)
}
