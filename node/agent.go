//go:build linux

package node

import (
	"context"
	"errors"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/addons"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/node/access"
	"monok8s.io/monok8s/node/adopt"
	"monok8s.io/monok8s/node/backups"
	"monok8s.io/monok8s/node/containers"
	"monok8s.io/monok8s/node/controlplane"
	"monok8s.io/monok8s/node/endpoints"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/identity"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/local"
	"monok8s.io/monok8s/node/machine"
	"monok8s.io/monok8s/node/network"
	"monok8s.io/monok8s/node/publish"
	"monok8s.io/monok8s/node/recovery"
	"monok8s.io/monok8s/node/steps"
	"monok8s.io/monok8s/node/stick"
	"monok8s.io/monok8s/node/trial"
	"monok8s.io/monok8s/node/trial/baseline"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/upgrade"
	"monok8s.io/monok8s/upgrade/share"
)

// agent holds the components. Each owns its state, and reaches another only as the functions below wire them.
type agent struct {
	host   *host.Host
	system system
	steps  *steps.Sequence
	// untilFormed are the steps after which the node has its cluster.
	untilFormed []*step

	config     host.ConfigLoader
	identity   identity.Identity
	management network.Management
	links      network.Links
	path       network.Path
	kernel     machine.Kernel
	clock      machine.Clock
	storage    machine.Storage
	usage      machine.Usage
	spareRoom  machine.SpareRoom
	memory     machine.Memory
	services   machine.Services
	endpoints  endpoints.Endpoints

	runtime  containers.Runtime
	images   containers.Images
	shutdown containers.Shutdown
	podCheck containers.PodCheck
	api      kubeapi.Connection
	nodes    kubeapi.Nodes
	pods     network.Pods
	resolver network.Resolver

	kubelet      controlplane.Kubelet
	formation    controlplane.Formation
	repair       controlplane.Repair
	certificates controlplane.Certificates
	etcd         controlplane.Etcd
	etcdSpace    controlplane.EtcdSpace
	backups      controlplane.Backups
	virtualIP    controlplane.VirtualIP
	handOver     controlplane.HandOver
	requests     controlplane.Requests
	serving      controlplane.Serving
	settings     controlplane.Settings
	elections    controlplane.Elections
	controllers  controlplane.ControllerManager

	crds         publish.CRDs
	registration publish.Registration
	publisher    publish.Publisher
	manifests    publish.Manifests
	bootState    trial.BootState
	verdict      trial.Verdict
	upgrades     trial.Upgrades
	sharing      trial.Sharing
	assistant    trial.Assistant

	agreement    addons.Agreement
	addonObjects addons.Objects
	policy       addons.NetworkPolicy
	volumes      addons.LocalStorage
	balancer     addons.LoadBalancer
	metrics      addons.Metrics

	sender     backups.Scheduler
	restorer   backups.Restorer
	users      access.Users
	encryption controlplane.Encryption

	recovery recovery.Recovery
	adoption adopt.Adoption
	sticks   stick.Sticks
}

func newAgent(h *host.Host, sys system, options Options) *agent {
	a := &agent{host: h, system: sys}
	a.wireMachine(options)
	a.wireContainers()
	a.wireControlPlane()
	a.wireAddons()
	a.wireProtection()
	a.wireUpgrades()
	a.wireRecovery()
	a.wireAdoptionAndSticks()
	a.steps = steps.New(a.plan(), h.Say)
	a.wireHealth()
	return a
}

func (a *agent) wireMachine(options Options) {
	h, sys := a.host, a.system
	a.config = host.ConfigLoader{
		Host: h, Paths: options.ConfigPaths, NeedsRestart: a.needsRestart, Changed: a.rerunFor,
		RetryLoad: func() { a.steps.Rerun(stepConfig) },
	}
	a.identity = identity.Identity{
		Host: h, Network: &a.management, RerunFirewall: func() { a.steps.Rerun(stepFirewall) },
	}
	a.management = network.Management{
		Host: h, Kernel: sys.network, Cluster: &a.identity,
		Moved:  func() { a.steps.Rerun(stepLinks, stepFirewall, stepIdentity) },
		NewMTU: func() { a.steps.Rerun(stepLinks) },
	}
	a.links = network.Links{
		Host: h, Kernel: sys.network, Cluster: &a.identity, Management: &a.management,
		Resized: func() { a.steps.Rerun(stepPods) }, AlsoAllow: a.adoption.FirewallRules,
		RerunFirewall: func() { a.steps.Rerun(stepFirewall) },
	}
	a.path = network.Path{Host: h, Kernel: sys.network, Management: &a.management}
	a.kernel = machine.Kernel{Host: h, Linux: sys.machine, Network: &a.management}
	a.clock = machine.Clock{Host: h, Linux: sys.machine, Servers: a.management.TimeServers}
	a.storage = machine.Storage{
		Host: h, Linux: sys.machine, Remount: func() { a.steps.Rerun(stepStorage) },
		StopContainersUsing: a.runtime.StopContainersUsing,
	}
	a.usage = machine.Usage{Host: h, Linux: sys.machine}
	a.spareRoom = machine.SpareRoom{Host: h, Linux: sys.machine}
	a.memory = machine.Memory{Host: h, NodeName: a.identity.Name, DeletePod: a.api.DeleteOwnPod}
	a.services = machine.Services{Host: h, Supervisor: sys.supervisor}
	a.endpoints = endpoints.Endpoints{
		Host: h, Server: endpoints.Server{Tasks: h.Tasks, Listen: sys.listen}, Plan: options.Plan,
		RoleOf: a.users.RoleOf, NodeName: a.identity.Name, Report: a.report,
		Expiries: func() map[string]time.Time { return controlplane.Expiries(h.State()) },
	}
}

func (a *agent) wireContainers() {
	h, sys := a.host, a.system
	a.runtime = containers.Runtime{
		Host: h, Engine: sys.engine, Supervisor: sys.supervisor, Cluster: &a.identity, Connect: sys.connectRuntime,
	}
	a.images = containers.Images{Host: h, Runtime: &a.runtime, Serve: a.endpoints.Server.Serve}
	a.shutdown = containers.Shutdown{Host: h, Runtime: &a.runtime, OwnPods: a.api.OwnPods, Flush: sys.flushDisks}
	a.podCheck = containers.PodCheck{
		Host: h, Runtime: &a.runtime, OwnNode: a.api.OwnNode, OwnPods: a.api.OwnPods, Dial: sys.dial,
		MendNetwork: func() { a.steps.Rerun(stepPods) },
	}
	a.api = kubeapi.Connection{Host: h, Cluster: a.cluster}
	a.nodes = kubeapi.Nodes{Host: h, API: &a.api, Reach: func(ctx context.Context, nodes []*corev1.Node) error {
		return errors.Join(a.links.AdmitFarNodes(nodes), a.pods.Route(ctx, nodes))
	}}
	a.pods = network.Pods{
		Host: h, Kernel: sys.network, Cluster: &a.identity, Management: &a.management, OwnNode: a.api.OwnNode,
		LastPlugin: a.policy.Plugin,
	}
	a.resolver = network.Resolver{
		Host: h, Management: &a.management,
		StopDNSPods: func(ctx context.Context) (int, error) { return a.runtime.Client().StopDNSPods(ctx) },
	}
}

func (a *agent) wireControlPlane() {
	h, sys, lock := a.host, a.system, controlplane.NewLock()
	finder := controlplane.Finder{Etcd: h.Tools.Etcd, Dial: sys.dial}
	a.kubelet = controlplane.Kubelet{
		Host: h, Cluster: a.cluster, Supervisor: sys.supervisor, Runtime: &a.runtime, Lock: lock, Dial: sys.dial,
	}
	a.formation = controlplane.Formation{
		Host: h, Cluster: a.cluster, API: &a.api, Kubelet: &a.kubelet, Finder: finder, Lock: lock,
		SettleIdentity: a.identity.Settle, CheckSubnets: a.management.CheckSubnets,
	}
	a.repair = controlplane.Repair{
		Host: h, Cluster: a.cluster, API: &a.api, Runtime: &a.runtime, Lock: lock,
		Certificates: &a.certificates, HandOver: &a.handOver, Settings: &a.settings,
	}
	a.certificates = controlplane.Certificates{Host: h, Cluster: a.cluster, Lock: lock}
	a.etcd = controlplane.Etcd{Host: h, Cluster: a.cluster}
	a.etcdSpace = controlplane.EtcdSpace{Host: h, Cluster: a.cluster, Lock: lock}
	a.backups = controlplane.Backups{Host: h, Cluster: a.cluster, Finder: finder, Lock: lock}
	a.virtualIP = controlplane.VirtualIP{
		Host: h, Cluster: a.cluster, Link: a.management.State, Hold: sys.network.HoldVirtualIP,
	}
	a.handOver = controlplane.HandOver{
		Host: h, Cluster: a.cluster, API: &a.api, Kubelet: &a.kubelet, Images: &a.images, Lock: lock,
		MountInactive: sys.mountInactive,
	}
	a.requests = controlplane.Requests{
		Host: h, Cluster: a.cluster, API: &a.api, Nodes: &a.nodes, Etcd: &a.etcd, Lock: lock,
	}
	a.serving = controlplane.Serving{Host: h, Cluster: a.cluster, API: &a.api, Nodes: &a.nodes}
	a.settings = controlplane.Settings{
		Host: h, Cluster: a.cluster, API: &a.api, Kubelet: &a.kubelet, Turn: &a.recovery.Turn, Lock: lock,
	}
	a.elections = controlplane.Elections{
		Host: h, Cluster: a.cluster, API: &a.api, Etcd: &a.etcd, Kubelet: &a.kubelet, Turn: &a.recovery.Turn, Lock: lock,
	}
	a.controllers = controlplane.ControllerManager{Host: h, Cluster: a.cluster, API: &a.api, Kubelet: &a.kubelet, Lock: lock}
	a.crds = publish.CRDs{Host: h, Cluster: a.cluster, API: &a.api}
	a.registration = publish.Registration{Host: h, API: &a.api}
	a.publisher = publish.Publisher{
		Host: h, Cluster: a.cluster, API: &a.api, Report: a.report, EtcdMembers: a.etcd.Members,
		Manifests: a.manifests.Status,
	}
	a.manifests = publish.Manifests{Host: h, API: &a.api, Nodes: &a.nodes}
}

func (a *agent) wireAddons() {
	h, kernel, serve := a.host, a.system.addons, a.endpoints.Server.ServeTLS
	a.agreement = addons.Agreement{
		Host: h, Cluster: a.cluster, API: &a.api,
		Changed: func() { a.steps.Rerun(stepAddonObjects, stepPolicy, stepPods, stepVolumes, stepBalancer, stepMetrics) },
	}
	a.addonObjects = addons.Objects{Host: h, Agreement: &a.agreement}
	a.policy = addons.NetworkPolicy{Host: h, Agreement: &a.agreement, Kernel: kernel, Serve: serve}
	a.volumes = addons.LocalStorage{Host: h, Agreement: &a.agreement, Nodes: &a.nodes, Kernel: kernel}
	a.balancer = addons.LoadBalancer{
		Host: h, Agreement: &a.agreement, Nodes: &a.nodes, Kernel: kernel, Link: a.management.State, OpenFirewall: a.links.Open,
	}
	a.metrics = addons.Metrics{Host: h, Agreement: &a.agreement, Nodes: &a.nodes, Serve: serve}
}

func (a *agent) wireProtection() {
	h := a.host
	a.sender = backups.Scheduler{
		Host: h, Cluster: a.cluster, API: &a.api, Nodes: &a.nodes,
		Exec: func(ctx context.Context, id string, command []string) error {
			return a.runtime.Client().Exec(ctx, id, command)
		},
	}
	a.restorer = backups.Restorer{Host: h}
	a.users = access.Users{Host: h, API: &a.api}
	a.encryption = controlplane.Encryption{
		Host: h, Cluster: a.cluster, API: &a.api, Lock: a.settings.Lock, AddFlags: func() { a.steps.Rerun(stepSettings) },
	}
}

func (a *agent) wireUpgrades() {
	h, sys := a.host, a.system
	a.bootState = trial.BootState{
		Host: h, Damaged: sys.slotDamaged, StepsFail: func() bool { return len(a.steps.Problems()) > 0 },
		Node: a.baselineNode,
	}
	a.verdict = trial.Verdict{
		Host: h, Damaged: sys.slotDamaged, GatewayAnswers: a.management.GatewayAnswers, Services: sys.supervisor.States,
		Node: a.baselineNode,
	}
	a.upgrades = trial.Upgrades{
		Host: h, Cluster: a.cluster, API: &a.api, GatewayAnswers: a.management.GatewayAnswers,
		MayGoDown: a.mayGoDown, Node: a.baselineNode, Site: &a.sharing.Site,
	}
	a.sharing = trial.Sharing{
		Site: share.Site{
			NodeName: a.identity.Name, Credential: a.endpoints.Credential, Dial: sys.dial,
			Slots: func() []share.Slot { return h.Updater().SharedSlots() },
		},
		Nodes: &a.nodes, Serve: a.endpoints.Server.ServeTLS,
		Subnet: func() netip.Prefix { return a.management.State().Address },
	}
	a.assistant = trial.Assistant{Host: h, API: &a.api, Nodes: &a.nodes}
}

func (a *agent) baselineNode() baseline.Node {
	return baseline.Node{
		Info: a.host.Info, Spec: a.identity.Spec(), Namespace: a.host.Config().Namespace,
		Own: a.api.Own(), Admin: a.api.Admin(), Runtime: a.runtime.Client(),
		Address: a.management.State().Address.Addr().String(), Dial: a.system.dial,
	}
}

func (a *agent) wireRecovery() {
	h := a.host
	a.recovery = recovery.Recovery{
		Host: h, Supervisor: a.system.supervisor, Activity: a.system.activity,
		Probes: []recovery.Probe{
			{Service: h.Runtime.Name, Ask: a.runtime.Answers}, {Service: kubeadm.KubeletName, Ask: a.kubelet.Answers},
		},
		Turn: recovery.Turn{Host: h, API: &a.api, MayGoDown: a.mayGoDown},
	}
}

func (a *agent) wireAdoptionAndSticks() {
	h, sys := a.host, a.system
	commands := local.Node{
		Root: h.Root, Uptime: h.Uptime, Reboot: h.Reboot, Tools: h.Tools, ConnectRuntime: sys.connectRuntime, Dial: sys.dial,
	}
	a.adoption = adopt.Adoption{
		Host: h, Local: commands, Serve: a.endpoints.Server.ServeTLS, Announce: sys.announce, NodeName: a.identity.Name,
		Unfinished: func() error { return a.steps.FirstUnfinished(a.untilFormed) },
		Rerun:      func() { a.steps.Rerun(stepAdoption, stepFirewall) },
	}
	a.sticks = stick.Sticks{
		Host: h, Disks: sys.usb, Booted: func() bool { return status.Report{Steps: a.steps.States()}.Booted() },
		Upgrade: func(ctx context.Context, order upgrade.Order) (upgrade.Attempt, error) {
			return commands.Upgrade(ctx, order, local.TrialOptions{}, nil)
		},
	}
}

func (a *agent) mayGoDown(ctx context.Context) error { return controlplane.MayGoDown(ctx, a.cluster()) }

// cluster returns the node's Kubernetes with the config that is in force now. Components call it for each use.
func (a *agent) cluster() kubeadm.Cluster {
	cluster := a.host.Cluster(a.identity.Spec())
	cluster.Log, cluster.Say, cluster.StopPod = a.system.kubeadmLog, a.host.Detail, a.kubelet.StopPod
	return cluster
}
