//go:build linux

package network

import (
	"context"

	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/netcfg/allow"
	"monok8s.io/monok8s/node/host"
)

const taskExtras = "links and routes"

// LinksKernel is what Links needs of the network stack.
type LinksKernel interface {
	ApplyExtras(netcfg.Extras) error
	KeepExtras(ctx context.Context, extras netcfg.Extras, report func(error))
	RaiseFirewall(context.Context, []allow.Rule) error
	LowerFirewall(context.Context) error
}

// Links owns the further links and routes of the config, and the firewall.
type Links struct {
	Host       *host.Host
	Kernel     LinksKernel
	Cluster    Cluster
	Management *Management
}

// Configure is the step that sets up the links and routes, and keeps them so.
func (l *Links) Configure(context.Context) error {
	l.Host.Tasks.Stop(taskExtras)
	extras := extraSettings(l.Host.Spec().Network, l.Management.State().Iface)
	extras.StateDir = l.Host.Path(stateDir)
	if err := l.Kernel.ApplyExtras(extras); err != nil {
		return err
	}
	if len(extras.Links)+len(extras.Routes)+len(extras.Management.Addresses)+extras.Management.MTU > 0 {
		l.Host.Tasks.Start(taskExtras, func(ctx context.Context) error {
			l.Kernel.KeepExtras(ctx, extras, func(err error) { l.Host.Tasks.Report(taskExtras, err) })
			return nil
		})
	}
	return nil
}

// ConfigureFirewall is the step that raises or lowers the firewall.
func (l *Links) ConfigureFirewall(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*host.CallTimeout)
	defer cancel()
	if !l.Host.Spec().Network.Firewall {
		return l.Kernel.LowerFirewall(ctx)
	}
	return l.Kernel.RaiseFirewall(ctx, firewallRules(l.Cluster.Spec(), l.Management.State().Address))
}
