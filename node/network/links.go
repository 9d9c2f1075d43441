//go:build linux

package network

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/internal/jsonfile"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/netcfg/allow"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/status"
)

const taskExtras = "links and routes"

// openedFile has the rules that other components have asked for in this boot, so that a new agent doesn't drop them
// before it has reached the API server.
const openedFile, openedFormat = paths.Run + "/firewall-opened.json", 1

type opened struct {
	Format    int                     `json:"format"`
	ByPurpose map[string][]allow.Rule `json:"byPurpose"`
}

func (l *Links) opened() opened {
	o := opened{Format: openedFormat, ByPurpose: map[string][]allow.Rule{}}
	_ = jsonfile.Read(l.Host.Path(openedFile), openedFormat, &o) // The components ask again soon.
	return o
}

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
	// Resized is called when the management link has got another MTU from its lease.
	Resized func()
	// AlsoAllow returns what the firewall must let in for now, besides what the config needs.
	AlsoAllow func() []allow.Rule

	// RerunFirewall runs that step again.
	RerunFirewall func()

	leasedMTU int // the one in force

	opening sync.Mutex // guards openedFile
}

// Configure is the step that sets up the links and routes, and keeps them so.
func (l *Links) Configure(context.Context) error {
	l.Host.Tasks.Stop(taskExtras)
	extras, err := l.apply()
	// A static route may have begun or ceased to cover the Services.
	if err := errors.Join(err, l.Management.SyncPodSettings()); err != nil {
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

// apply returns the settings that are in force. A lease's MTU that the link refuses is only a warning, because the
// node worked without it.
func (l *Links) apply() (netcfg.Extras, error) {
	state := l.Management.State()
	extras := extraSettings(l.Host.Spec().Network, state.Iface)
	extras.StateDir = l.Host.Path(stateDir)
	leased := 0
	if extras.Management.MTU == 0 {
		leased, extras.Management.MTU = state.MTU, state.MTU
	}
	var warning error
	err := l.Kernel.ApplyExtras(extras)
	// The link may be a VLAN, whose name starts with that of its port.
	refused, _ := errors.AsType[netcfg.MTUError](err)
	if leased != 0 && refused.MTU == leased && strings.HasPrefix(state.Iface+".", refused.Link+".") {
		warning = status.Fault{
			Area: status.AreaLink, Warning: true, Detail: "the MTU of the DHCP lease is not used: " + refused.Error(),
			Advice: "correct the DHCP server, or set spec.network.managementMTU",
		}
		leased, extras.Management.MTU = 0, 0
		err = l.Kernel.ApplyExtras(extras)
	}
	l.Host.Tasks.Report("the MTU of the lease", warning)
	if leased != l.leasedMTU {
		l.leasedMTU = leased
		l.Resized()
	}
	return extras, err
}

// ConfigureFirewall is the step that raises or lowers the firewall.
func (l *Links) ConfigureFirewall(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*host.CallTimeout)
	defer cancel()
	if !l.Host.Spec().Network.Firewall {
		return l.Kernel.LowerFirewall(ctx)
	}
	rules := firewallRules(l.Cluster.Spec(), l.Management.State().Address)
	asked := l.opened().ByPurpose
	for _, purpose := range slices.Sorted(maps.Keys(asked)) {
		rules = append(rules, asked[purpose]...)
	}
	return l.Kernel.RaiseFirewall(ctx, append(rules, l.AlsoAllow()...))
}

// Open replaces the rules that the firewall has for a purpose.
func (l *Links) Open(purpose string, rules []allow.Rule) error {
	rules = slices.Compact(slices.SortedFunc(slices.Values(rules), func(a, b allow.Rule) int {
		return cmp.Or(cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.First, b.First), a.From.Compare(b.From))
	}))
	l.opening.Lock()
	defer l.opening.Unlock()
	o := l.opened()
	if slices.Equal(o.ByPurpose[purpose], rules) {
		return nil
	}
	o.ByPurpose[purpose] = rules
	err := jsonfile.Write(l.Host.Path(openedFile), o, 0o644)
	if err == nil && l.Host.Spec().Network.Firewall {
		l.RerunFirewall()
	}
	return err
}

// AdmitFarNodes opens the tunnel and the kubelet to the nodes that are outside the management subnet.
func (l *Links) AdmitFarNodes(nodes []*corev1.Node) error {
	var rules []allow.Rule
	for _, node := range nodes {
		if address := kube.AddressIn(node, true); address.IsValid() && !l.Management.State().Address.Contains(address) {
			from := netip.PrefixFrom(address, address.BitLen())
			rules = append(rules, allow.Port("udp", netcfg.TunnelPort, from), allow.Port("tcp", 10250, from))
		}
	}
	return l.Open("far nodes", rules)
}
