//go:build linux

package node

import (
	"context"
	"slices"
	"time"

	"monok8s.io/monok8s/config/field"
	"monok8s.io/monok8s/internal/users"
	"monok8s.io/monok8s/kubeadm/encryption"
	"monok8s.io/monok8s/node/steps"
)

// These steps also run again for reasons other than a change of the config. agent.go says which.
const (
	stepConfig   = "LoadConfig"
	stepAdoption = "ServeAdoption"
	stepLinks    = "ConfigureLinks"
	stepFirewall = "ConfigureFirewall"
	stepIdentity = "ValidateNodeIPAndAPIServerReachability"
	stepStorage  = "MountStorage"
	stepPods     = "ConfigurePodNetwork"

	stepSettings = "ApplyClusterSettings"

	stepAddonObjects = "KeepAddonObjects"
	stepPolicy       = "EnforceNetworkPolicy"
	stepVolumes      = "ServeVolumes"
	stepBalancer     = "ServeLoadBalancers"
	stepMetrics      = "ServeResourceMetrics"
)

type step = steps.Step

// plan is the way from power-on to Ready. Before it, bootenv/boot.cmd picks the slot, init/initramfs.go opens that,
// init/setup.go mounts the data partition, and init/main.go starts the agent. Beside it, run in node.go may reboot for
// a damaged slot or a second trial.
//
// A step starts as soon as those in its After are done, and is tried until it succeeds. Every step runs at every start
// of the agent, and finds its work done or does the rest. So it may also run again when the config changes.
func (a *agent) plan() []*step {
	var plan []*step
	add := func(s step) *step {
		plan = append(plan, &s)
		return &s
	}
	isWorker := a.host.IsWorker

	// The machine.
	config := add(step{Name: stepConfig, Run: a.config.Load})
	bootState := add(step{Name: "ReadBootState", Run: a.bootState.Read})
	// This doesn't wait for the network: without DHCP, the node is adopted at a link-local address.
	adoption := add(step{Name: stepAdoption, Run: a.adoption.Start, After: all(config), NonBlocking: true,
		Skip: not(a.adoption.UnderWay)})
	network := add(step{Name: "ConfigureNetwork", Run: a.management.Configure, After: all(config),
		RerunOn: on(field.ManagementIface, field.ManagementMAC, field.ManagementVLAN, field.ManagementCIDR,
			field.ManagementGateway, field.DNSNameservers, field.DNSSearchDomains)})
	links := add(step{Name: stepLinks, Run: a.links.Configure, After: all(network), NonBlocking: true,
		RerunOn: on(field.ManagementMTU, field.ManagementIPv6CIDR, field.ManagementIPv6Gateway, field.Links, field.Routes)})
	firewall := add(step{Name: stepFirewall, Run: a.links.ConfigureFirewall, After: all(network, adoption),
		NonBlocking: true, RerunOn: on(field.Firewall, field.FirewallAllow, field.RemoteControlAddress,
			field.MetricsAddress, field.ManagementIPv6CIDR, field.Links)})
	tuned := add(step{Name: "TuneKernel", Run: a.kernel.Tune, After: all(links), NonBlocking: true,
		RerunOn: on(field.KernelModules, field.Sysctls)})
	add(step{Name: "ServeRemoteControl", Run: a.endpoints.ServeRemoteControl, After: all(firewall),
		RerunOn: on(field.RemoteControlAddress)})
	add(step{Name: "ServeMetrics", Run: a.endpoints.ServeMetrics, After: all(firewall), RerunOn: on(field.MetricsAddress)})
	clock := add(step{Name: "SetClock", Run: a.clock.Set, After: all(links), RerunOn: on(field.NTPServers)})
	var data *step
	if a.host.Hosted() {
		data = add(step{Name: "PrepareHost", Run: a.kernel.PrepareHost})
	} else {
		data = add(step{Name: "CheckDataPartition", Run: a.storage.CheckData})
	}
	storage := add(step{Name: stepStorage, Run: a.storage.Mount, After: all(config, data), NonBlocking: true,
		Grace: 10 * time.Second, RerunOn: on(field.Disks, field.WritablePaths)})
	services := add(step{Name: "StartServices", Run: a.services.Start, After: all(firewall, tuned, storage),
		RerunOn: on(field.Services)})

	a.untilFormed = blocking(plan)

	var nodes, ready *step
	if a.host.Release.Kubernetes != nil {
		first := len(plan)
		// The container runtime and its images.
		kernel := add(step{Name: "PrepareKernel", Run: a.kernel.Prepare, After: all(config)})
		seed := add(step{Name: "SeedImages", Run: a.images.Seed, After: all(config, data), NonBlocking: true})
		addresses := add(step{Name: "KeepPodAddressOrder", Run: a.pods.KeepAddressOrder, After: all(config, data),
			NonBlocking: true})
		prepared := all(firewall, tuned, clock, storage, kernel, addresses)
		if a.backups.RestoreDue() {
			prepared = append(prepared, add(step{Name: "RestoreBackup", Run: a.backups.Restore, After: all(clock, seed)}))
		}
		if a.restorer.Due() {
			folders := add(step{
				Name: "RestoreFolders", Run: a.restorer.Folders, After: slices.Clone(prepared), Grace: time.Minute,
			})
			prepared, services.After = append(prepared, folders), append(services.After, folders)
		}
		identity := add(step{Name: stepIdentity, Run: a.identity.Settle, After: prepared})
		add(step{Name: "PrepareShutdown", Run: a.shutdown.Prepare, After: all(config), RerunOn: on(field.ShutdownGracePeriod)})
		runtime := add(step{Name: a.host.Runtime.Step, Run: a.runtime.Start, After: all(identity), Grace: time.Minute,
			RerunOn: on(field.RuntimePatch, field.RegistryMirrors, field.RegistryAuth, field.ExtraCAs, field.HTTPProxy,
				field.NoProxy)})
		images := add(step{Name: "ValidateRequiredImagesPresent", Run: a.images.PullRequired, After: all(runtime, seed)})
		// This comes before the kubelet, or a pod would start from the last release's image of the same tag.
		images = add(step{Name: "LoadWorkloadImages", Run: a.images.PullWorkloads, After: all(images), NonBlocking: true})

		// The files of Kubernetes, and the kubelet.
		resolver := add(step{Name: "FollowNameservers", Run: a.resolver.Follow, After: all(runtime)})
		repair := add(step{Name: "RepairFiles", Run: a.repair.Files, After: all(resolver)})
		watched := add(step{Name: "WatchCertificates", Run: a.certificates.Watch, After: all(repair)})
		future := add(step{Name: "RemoveFuturePods", Run: a.shutdown.RemoveFuturePods, After: all(watched), NonBlocking: true})
		decided := add(step{Name: "WaitForExistingClusterIfNeeded", Run: a.formation.Decide, After: all(repair),
			Grace: 2 * time.Minute})
		files := add(step{Name: "WriteControlPlaneFiles", Run: a.formation.WriteFiles, After: all(decided), Skip: isWorker})
		files = add(step{Name: "WriteWorkerFiles", Run: a.formation.WriteFiles, After: all(files), Skip: not(isWorker)})
		files = add(step{Name: "PrepareLeaderElection", Run: a.elections.Prepare, After: all(files), Skip: isWorker})
		etcd := add(step{Name: "CheckEtcdData", Run: a.repair.CheckEtcdData, After: all(files), Skip: isWorker})
		etcd = add(step{Name: "JoinEtcd", Run: a.formation.JoinEtcd, After: all(etcd, images),
			Skip: not(a.formation.JoinsEtcd), Grace: time.Minute})
		kubelet := add(step{Name: "StartKubelet", Run: a.kubelet.Ensure, After: all(etcd, future),
			RerunOn: on(field.KubeletPatch, field.ManagementIPv6CIDR)})
		// These don't wait for the API server, which a full etcd or an upgrade that was cut short may have left broken.
		add(step{Name: "MaintainEtcd", Run: a.etcdSpace.Maintain, After: all(kubelet), Skip: isWorker})
		add(step{Name: encryption.Step, Run: a.encryption.Follow, After: all(kubelet), Skip: isWorker})
		add(step{Name: "FollowUpgradeJournal", Run: a.handOver.Follow, After: all(kubelet, bootState), Skip: isWorker})

		// The cluster.
		api := add(step{Name: "WaitForAPIServer", Run: a.repair.AwaitAPIServer, After: all(kubelet), Skip: isWorker,
			Grace: 5 * time.Minute})
		add(step{Name: "FollowLeaderElection", Run: a.elections.Start, After: all(api), Skip: isWorker})
		add(step{Name: "WatchControllerManager", Run: a.controllers.Start, After: all(api), Skip: isWorker})
		api = add(step{Name: "ShareVirtualIP", Run: a.virtualIP.Share, After: all(api), Skip: not(a.virtualIP.Wanted)})
		formed := add(step{Name: "RunKubeadmInit", Run: a.formation.Finish, After: all(api), Skip: a.formation.Joins})
		formed = add(step{Name: "RunKubeadmJoin", Run: a.formation.Finish, After: all(formed), Skip: not(a.formation.Joins)})
		a.untilFormed = blocking(plan)
		add(step{Name: "KeepRegistered", Run: a.registration.Keep, After: all(formed)})
		add(step{Name: users.Step, Run: a.users.Follow, After: all(formed)})
		crds := add(step{Name: "ApplyCRDs", Run: a.crds.Apply, After: all(formed), Skip: isWorker})
		agreed := add(step{Name: "ReadAddonSettings", Run: a.agreement.Start, After: all(formed), Grace: time.Minute,
			RerunOn: on(field.LocalStorage, field.LoadBalancer, field.LoadBalancerPool, field.NetworkPolicy, field.Metrics)})
		add(step{Name: stepAddonObjects, Run: a.addonObjects.Keep, After: all(agreed), Skip: isWorker})
		policy := add(step{Name: stepPolicy, Run: a.policy.Start, After: all(agreed)})
		pods := add(step{Name: stepPods, Run: a.pods.Configure, After: all(policy), Grace: 2 * time.Minute,
			RerunOn: on(field.ManagementMTU)})
		nodes = add(step{Name: "WatchNodes", Run: a.nodes.Watch, After: all(crds)})
		add(step{Name: stepVolumes, Run: a.volumes.Start, After: all(agreed, nodes), RerunOn: on(field.LocalStoragePath)})
		add(step{Name: stepBalancer, Run: a.balancer.Start, After: all(agreed, nodes)})
		add(step{Name: stepMetrics, Run: a.metrics.Start, After: all(agreed, nodes), Skip: isWorker})
		add(step{Name: "ShareReleases", Run: a.sharing.Start, After: all(nodes)})
		members := add(step{Name: "WatchEtcd", Run: a.etcd.Watch, After: all(formed), Skip: isWorker})
		published := add(step{Name: "ApplyLocalNodeMetadata", Run: a.publisher.Start, After: all(crds, members),
			Grace: time.Minute})
		add(step{Name: "StartUpgrades", Run: a.upgrades.Start, After: all(published, bootState),
			RerunOn: on(field.TrustedReleaseKeys, field.EnableControlAgent)})
		ready = add(step{Name: "WaitForNodeReady", Run: a.api.NodeReady, After: all(pods), Grace: 5 * time.Minute})
		skipWhile(a.host.Waits, plan[first:])
	}

	// The verdict on this boot, if it is a trial or its slot is a guess.
	earlier, committed, updater := slices.Clone(plan), all(nodes), a.host.Updater()
	if updater.Trial() {
		verify := func(ctx context.Context) error {
			return a.verdict.VerifyAndCommit(ctx, func() error { return a.steps.FirstUnfinished(earlier) })
		}
		// This comes after no other step, because its deadline must hold even if one hangs.
		committed = append(committed, add(step{Name: "VerifyAndCommit", Run: verify}))
	}
	if updater.Guessed() {
		committed = append(committed, add(step{Name: "RepairBootState", Run: updater.Settle, After: earlier}))
	}

	// What a fallback could not undo, and so must wait for the commit.
	if a.host.Release.Kubernetes != nil {
		first := len(plan)
		add(step{Name: "ApplyManifests", Run: a.manifests.Apply, After: committed, Skip: isWorker, Grace: 2 * time.Minute})
		add(step{Name: "AssistUpgrades", Run: a.assistant.Start, After: committed, Skip: isWorker})
		add(step{Name: "AllowLoadBalancers", Run: a.formation.AllowLoadBalancers, After: committed, Skip: isWorker})
		finished := add(step{Name: "FinishUpgrade", Run: a.handOver.Finish, After: committed, Skip: isWorker})
		add(step{Name: "ServeCluster", Run: a.requests.Serve, After: all(finished), Skip: isWorker})
		add(step{Name: "PruneImages", Run: a.handOver.PruneImages, After: all(finished)})
		add(step{Name: stepSettings, Run: a.settings.Apply, After: all(finished), Skip: isWorker})
		add(step{Name: "WatchFiles", Run: a.repair.Watch, After: all(finished), Skip: isWorker})
		add(step{Name: "SignServingCertificates", Run: a.serving.Start, After: committed})
		add(step{Name: "CheckPods", Run: a.podCheck.Start, After: all(finished, ready)})
		add(step{Name: "StartBackups", Run: a.backups.Start, After: committed, Skip: isWorker})
		add(step{Name: "SendBackups", Run: a.sender.Start, After: committed})
		skipWhile(a.host.Waits, plan[first:])
	}
	return plan
}

// skipWhile adds a reason to skip steps.
func skipWhile(holds func() bool, steps []*step) {
	for _, s := range steps {
		skip := s.Skip
		s.Skip = func() bool { return holds() || skip != nil && skip() }
	}
}

func blocking(steps []*step) []*step {
	return slices.DeleteFunc(slices.Clone(steps), func(s *step) bool { return s.NonBlocking })
}

func all(steps ...*step) []*step { return steps }

func on(fields ...field.Path) []field.Path { return fields }

func not(holds func() bool) func() bool { return func() bool { return !holds() } }
