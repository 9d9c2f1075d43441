//go:build linux

package addons

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"monok8s.io/monok8s/addons/balancer"
	"monok8s.io/monok8s/addons/balancer/pool"
	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/netcfg/allow"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/upgrade/share"
)

// silence is how long a node may be unheard before another takes its addresses.
const silence = 3 * time.Second

// LoadBalancer owns this node's addresses of the pool. On a control plane it also gives the Services their addresses.
type LoadBalancer struct {
	Host      *host.Host
	Agreement *Agreement
	Nodes     *kubeapi.Nodes
	Kernel    Kernel
	Link      func() netcfg.State
	// OpenFirewall replaces the firewall's rules for a purpose.
	OpenFirewall func(purpose string, rules []allow.Rule) error

	running group
	// pool is the one that the running tasks use.
	pool []string
}

// Start is the step that starts or stops the tasks.
func (l *LoadBalancer) Start(context.Context) error {
	h, settings := l.Host, l.Agreement.Settings()
	if settings.LoadBalancer && l.running.names != nil && slices.Equal(l.pool, settings.Pool) {
		return nil
	}
	l.running.stop(h)
	h.Tasks.Stop(taskUndoBalancer)
	if l.pool = settings.Pool; !settings.LoadBalancer {
		h.Tasks.Start(taskUndoBalancer, func(ctx context.Context) error { return l.applyPlan(ctx, balancer.Plan{}, nil) })
		return nil
	}
	addresses, _ := pool.Parse(settings.Pool...) // The config and the ConfigMap have been checked.
	client, name := l.Agreement.client(), l.Agreement.API.NodeName()
	services := kube.Trim(kube.NewInformer(client.Services(""), &corev1.Service{}, ""), balancer.Trim)
	endpoints := kube.NewInformer(client.EndpointSlices(), &discoveryv1.EndpointSlice{}, "")
	pods := kube.Trim(kube.NewInformer(client.Pods(""), &corev1.Pod{}, "spec.nodeName="+name), balancer.TrimPod)
	l.running.inform(h, "Services", services, endpoints, pods)
	cluster := func() balancer.Cluster {
		return balancer.NewCluster(l.Nodes.All(), kube.Cached[*corev1.Service](services),
			kube.Cached[*discoveryv1.EndpointSlice](endpoints), addresses)
	}
	setPlan := func(balancer.Plan) {}
	if len(addresses) > 0 {
		setPlan = l.startSpeaker()
	}
	err := l.running.follow(h, loop{name: "serving load balancers", every: time.Minute, run: func(ctx context.Context) error {
		plan := cluster().PlanFor(name, l.subnets())
		// The rules come first, or the node's own ports would be open at a new address.
		if err := l.Kernel.ReplaceTable(ctx, balancer.Table, plan.Rules()); err != nil {
			return err
		}
		setPlan(plan)
		return l.applyPlan(ctx, plan, kube.Cached[*corev1.Pod](pods))
	}}, services, endpoints, pods, l.Nodes.Informer())
	if err != nil || h.IsWorker() {
		return err
	}
	controller := balancer.Controller{Client: client}
	if virtualIP, err := netip.ParseAddr(h.Spec().VirtualIP); err == nil {
		controller.Reserved = append(controller.Reserved, virtualIP)
	}
	return l.running.follow(h, loop{name: "giving addresses to load balancers", run: func(ctx context.Context) error {
		if !l.Nodes.IsFirstControlPlane() {
			return nil
		}
		pending, err := controller.Sync(ctx, cluster())
		return cmp.Or(err, faultOf(status.AreaBalancer, true, "change the Service, or spec.addons.loadBalancerPool", pending))
	}}, services, endpoints, l.Nodes.Informer())
}

const taskUndoBalancer = "turning the load balancers off"

// startSpeaker returns the function that gives it a new plan.
func (l *LoadBalancer) startSpeaker() (setPlan func(balancer.Plan)) {
	h, plans := l.Host, make(chan balancer.Plan, 1)
	fault := l.running.own("announcing the pool's addresses")
	speaker := balancer.Speaker{
		Link: l.Kernel.ManagementLink(l.Link), Silence: l.Agreement.Cluster().Timeout(silence),
		Report: func(err error) { h.Tasks.Report(fault, err) },
	}
	h.Tasks.Start(l.running.own("holding the pool's addresses"), func(ctx context.Context) error {
		socket, err := l.Kernel.ListenForHeartbeats()
		if err == nil {
			speaker.Run(ctx, socket, plans)
		}
		return err
	})
	return func(plan balancer.Plan) {
		select {
		case <-plans: // The speaker needs only the latest.
		default:
		}
		plans <- plan
	}
}

// applyPlan opens the firewall, and tells the control planes what this node can take.
func (l *LoadBalancer) applyPlan(ctx context.Context, plan balancer.Plan, pods []*corev1.Pod) error {
	if err := l.OpenFirewall("load balancers", plan.Firewall); err != nil {
		return err
	}
	if !plan.InUse {
		return cmp.Or(l.Kernel.ReplaceTable(ctx, balancer.Table, ""),
			l.Nodes.SetOwnAnnotation(ctx, balancer.NodeAnnotation, ""))
	}
	listening, err := l.Kernel.ListeningPorts()
	if err != nil {
		return err
	}
	report := balancer.NewReport(l.subnets(), ownPorts(l.Host.Spec()), listening, pods)
	return l.Nodes.SetOwnAnnotation(ctx, balancer.NodeAnnotation, report.Text())
}

func (l *LoadBalancer) subnets() (subnets []netip.Prefix) {
	for _, text := range []string{l.Link().Address.String(), l.Host.Spec().Network.ManagementIPv6CIDR} {
		if address, err := netip.ParsePrefix(text); err == nil {
			subnets = append(subnets, address.Masked())
		}
	}
	return subnets
}

// ownPorts are those of the API server, etcd, the kubelet, kube-proxy, DHCP and the agent.
func ownPorts(spec v1alpha1.MonoKSConfigSpec) (ports []balancer.Port) {
	tcp := []int32{10250, 10256, share.Port}
	if spec.ClusterRole != v1alpha1.RoleWorker {
		tcp = append(tcp, 6443, 2379, 2380)
	}
	for _, port := range config.ListenPorts(spec) {
		tcp = append(tcp, int32(port))
	}
	for _, number := range tcp {
		ports = append(ports, balancer.Port{Protocol: corev1.ProtocolTCP, Number: number})
	}
	for _, number := range []int32{68, netcfg.TunnelPort, balancer.HeartbeatPort} {
		ports = append(ports, balancer.Port{Protocol: corev1.ProtocolUDP, Number: number})
	}
	return ports
}

// Status describes the service.
func (l *LoadBalancer) Status() status.Addon {
	settings := l.Agreement.Settings()
	addon := status.Addon{Name: "loadBalancer", Area: status.AreaBalancer, On: settings.LoadBalancer}
	if addon.On && settings.Pool != nil {
		addon.Note = "pool " + firstFew(settings.Pool, ", ")
	}
	return addon
}
