//go:build linux

package node

import (
	"slices"
	"time"
)

// These also run again when the management link or its address changes.
const stepLinks, stepFirewall, stepIdentity = "ConfigureLinks", "ConfigureFirewall", "ValidateNodeIPAndAPIServerReachability"

// plan is the way from power-on to Ready. Before it, bootenv/boot.cmd picks the
// slot, init/initramfs.go opens that, init/setup.go mounts data, and init/main.go
// starts the agent. Run, in node.go, may reboot for a damaged slot or a second trial.
//
// A step starts as soon as those that it comes after are done, and is tried until it succeeds. Each runs again at
// every start of the agent, and finds its work done or does the rest. So it may
// also run again for a change of the config.
func (n *node) plan() []*step {
	var steps []*step
	add := func(s step) *step {
		steps = append(steps, &s)
		return &s
	}

	config := add(step{name: "LoadConfig", run: n.loadConfig})
	bootState := add(step{name: "ReadBootState", run: n.readBootState})
	network := add(step{name: "ConfigureNetwork", run: n.configureNetwork, after: all(config),
		follows: "managementIface managementMAC managementVLAN managementCIDR managementGateway dnsNameservers dnsSearchDomains"})
	links := add(step{name: stepLinks, run: n.configureLinks, after: all(network), yields: true,
		follows: "managementMTU managementIPv6CIDR managementIPv6Gateway links routes"})
	firewall := add(step{name: stepFirewall, run: n.configureFirewall, after: all(network), yields: true,
		follows: "firewall firewallAllow remoteControlAddress metricsAddress managementIPv6CIDR links"})
	tuned := add(step{name: "TuneKernel", run: n.tuneKernel, after: all(links), yields: true, follows: "kernelModules sysctls"})
	add(step{name: "ServeRemoteControl", run: n.serveRemoteControl, after: all(firewall), follows: "remoteControlAddress"})
	add(step{name: "ServeMetrics", run: n.serveMetrics, after: all(firewall), follows: "metricsAddress"})
	clock := add(step{name: "SetClock", run: n.setClock, after: all(links), follows: "ntpServers"})
	system := step{name: "CheckDataPartition", run: n.checkData}
	if n.hosted() {
		system = step{name: "PrepareHost", run: prepareHost}
	}
	data := add(system)
	storage := add(step{name: "MountStorage", run: n.mountStorage, after: all(config, data), yields: true, patience: 10 * time.Second, follows: "disks writablePaths"})
	add(step{name: "StartServices", run: n.startServices, after: all(firewall, tuned, storage), follows: "services"})

	var watch *step
	if n.release.Kubernetes != nil {
		kernel := add(step{name: "PrepareKernel", run: n.prepareKernel, after: all(config)})
		seed := add(step{name: "SeedImages", run: n.seedImages, after: all(data), yields: true})
		before := all(firewall, tuned, clock, storage, kernel)
		if n.restoreDue() {
			before = append(before, add(step{name: "RestoreBackup", run: n.restoreBackup, after: all(clock, seed)}))
		}
		identity := add(step{name: stepIdentity, run: n.settleIdentity, after: before})
		runtime := add(step{name: n.runtime.Step, run: n.startRuntime, after: all(identity), patience: time.Minute,
			follows: "runtimePatch registryMirrors extraCAs httpProxy noProxy"})
		images := add(step{name: "ValidateRequiredImagesPresent", run: n.pullRequiredImages, after: all(runtime, seed)})
		// Before the kubelet, or a pod would start from the last release's image of the same tag.
		ownImages := add(step{name: "LoadWorkloadImages", run: n.pullWorkloadImages, after: all(images), yields: true})
		repair := add(step{name: "RepairFiles", run: n.repairFiles, after: all(runtime)})
		add(step{name: "WatchCertificates", run: n.watchCertificates, after: all(repair)})
		found := add(step{name: "WaitForExistingClusterIfNeeded", run: n.formOrJoin(), after: all(repair), patience: 2 * time.Minute})
		files := add(step{name: "WriteControlPlaneFiles", run: n.writeFiles, after: all(found), skip: n.isWorker})
		files = add(step{name: "WriteWorkerFiles", run: n.writeFiles, after: all(files), skip: not(n.isWorker)})
		etcd := add(step{name: "CheckEtcdData", run: n.checkEtcdData, after: all(files), skip: n.isWorker})
		member := add(step{name: "JoinEtcd", run: n.joinEtcd, after: all(etcd, ownImages), skip: not(n.joinsEtcd), patience: time.Minute})
		kubelet := add(step{name: "StartKubelet", run: n.ensureKubelet, after: all(member), follows: "kubeletPatch managementIPv6CIDR"})
		// Not after the API server, which an upgrade that was cut short may have left broken.
		add(step{name: "FollowUpgradeJournal", run: n.followUpgrades, after: all(kubelet, bootState), skip: n.isWorker})
		api := add(step{name: "WaitForAPIServer", run: n.awaitAPIServer(), after: all(kubelet), skip: n.isWorker, patience: 5 * time.Minute})
		api = add(step{name: "ShareVirtualIP", run: n.shareVirtualIP, after: all(api), skip: not(n.hasVirtualIP)})
		formed := add(step{name: "RunKubeadmInit", run: n.finishKubeadm, after: all(api), skip: n.joins.Load})
		formed = add(step{name: "RunKubeadmJoin", run: n.finishKubeadm, after: all(formed), skip: not(n.joins.Load)})
		crds := add(step{name: "ApplyCRDs", run: n.applyCRDs, after: all(formed), skip: n.isWorker})
		pods := add(step{name: "ConfigurePodNetwork", run: n.configurePodNetwork, after: all(formed), patience: 2 * time.Minute, follows: "managementMTU"})
		watch = add(step{name: "WatchNodes", run: n.watchNodes, after: all(crds)})
		members := add(step{name: "WatchEtcd", run: n.watchEtcd, after: all(formed), skip: n.isWorker})
		metadata := add(step{name: "ApplyLocalNodeMetadata", run: n.startPublishing, after: all(crds, members), patience: time.Minute})
		add(step{name: "StartUpgrades", run: n.startUpgrades, after: all(metadata, bootState), follows: "trustedReleaseKeys enableControlAgent"})
		add(step{name: "WaitForNodeReady", run: n.nodeReady, after: all(pods), patience: 5 * time.Minute})
	}

	others, committed := slices.Clone(steps), all(watch)
	if n.updater.Trial() {
		// It comes after nothing, because its deadline must hold if another step hangs.
		committed = append(committed, add(step{name: "VerifyAndCommit", run: n.verifyAndCommit(others)}))
	}
	if n.updater.Guessed() {
		committed = append(committed, add(step{name: "RepairBootState", run: n.updater.Settle, after: others}))
	}
	if watch != nil {
		add(step{name: "ApplyManifests", run: n.applyManifests, after: committed, skip: n.isWorker, patience: 2 * time.Minute})
		finished := add(step{name: "FinishUpgrade", run: n.finishUpgrade, after: committed, skip: n.isWorker})
		add(step{name: "ServeCluster", run: n.serveCluster, after: all(finished), skip: n.isWorker})
		add(step{name: "PruneImages", run: n.pruneImages, after: all(finished)})
		add(step{name: "StartBackups", run: n.startBackups, after: committed, skip: n.isWorker})
	}
	return steps
}

func all(steps ...*step) []*step { return steps }

func not(holds func() bool) func() bool { return func() bool { return !holds() } }
