//go:build linux

package node

import (
	"slices"
	"time"
)

// plan is the way from power-on to Ready. A step starts as soon as those that
// it comes after are done, and is tried until it succeeds. Each runs again at
// every start of the agent, and finds its work done or does the rest.
func (n *node) plan() []*step {
	var steps []*step
	add := func(s step) *step {
		steps = append(steps, &s)
		return &s
	}

	config := add(step{name: "LoadConfig", run: n.loadConfig})
	bootState := add(step{name: "ReadBootState", run: n.readBootState})
	network := add(step{name: "ConfigureNetwork", run: n.configureNetwork, after: all(config)})
	system := step{name: "CheckDataPartition", run: n.checkData}
	if n.hosted() {
		system = step{name: "PrepareHost", run: prepareHost}
	}
	data := add(system)
	add(step{name: "StartServices", run: n.startServices, after: all(network, data)})

	var crds *step
	if n.release.Kubernetes != nil {
		kernel := add(step{name: "PrepareKernel", run: n.prepareKernel, after: all(config)})
		seed := add(step{name: "SeedImages", run: n.seedImages, after: all(data), yields: true})
		before := all(network, data)
		if n.restoreDue() {
			before = append(before, add(step{name: "RestoreBackup", run: n.restoreBackup, after: all(config, seed)}))
		}
		identity := add(step{name: "ValidateNodeIPAndAPIServerReachability", run: n.settleIdentity, after: before})
		alone := add(step{name: "WaitForExistingClusterIfNeeded", run: n.checkMayForm, after: all(identity)})
		runtime := add(step{name: n.runtime.Step, run: n.startRuntime, after: all(identity, kernel), patience: time.Minute})
		images := add(step{name: "ValidateRequiredImagesPresent", run: n.pullRequiredImages, after: all(runtime, seed)})
		// Before the kubelet, or a pod would start from the last release's image of the same tag.
		ownImages := add(step{name: "LoadWorkloadImages", run: n.pullWorkloadImages, after: all(images), yields: true})
		repair := add(step{name: "RepairFiles", run: n.repairFiles, after: all(runtime)})
		files := add(step{name: "WriteControlPlaneFiles", run: n.writeControlPlane, after: all(repair, alone)})
		etcd := add(step{name: "CheckEtcdData", run: n.checkEtcdData, after: all(files)})
		kubelet := add(step{name: "StartKubelet", run: n.startKubelet, after: all(etcd, ownImages)})
		// Not after the API server, which an upgrade that was cut short may have left broken.
		add(step{name: "FollowUpgradeJournal", run: n.followUpgrades, after: all(kubelet, bootState)})
		api := add(step{name: "WaitForAPIServer", run: n.awaitAPIServer(), after: all(kubelet), patience: 5 * time.Minute})
		formed := add(step{name: "RunKubeadmInit", run: n.finishInit, after: all(api)})
		crds = add(step{name: "ApplyCRDs", run: n.applyCRDs, after: all(formed)})
		pods := add(step{name: "ConfigurePodNetwork", run: n.configurePodNetwork, after: all(formed), patience: 2 * time.Minute})
		metadata := add(step{name: "ApplyLocalNodeMetadata", run: n.startPublishing, after: all(crds), patience: time.Minute})
		add(step{name: "StartUpgrades", run: n.startUpgrades, after: all(metadata, bootState)})
		add(step{name: "WaitForNodeReady", run: n.nodeReady, after: all(pods), patience: 5 * time.Minute})
	}

	others := slices.Clone(steps)
	if n.updater.Trial() {
		// It comes after nothing, because its deadline must hold if another step hangs.
		add(step{name: "VerifyAndCommit", run: n.verifyAndCommit(others)})
	}
	if n.updater.Guessed() {
		add(step{name: "RepairBootState", run: n.updater.Settle, after: others})
	}
	if crds != nil {
		committed := append(all(crds), steps[len(others):]...)
		add(step{name: "ApplyManifests", run: n.applyManifests, after: committed, patience: 2 * time.Minute})
		addons := add(step{name: "UpgradeAddons", run: n.finishUpgrade, after: committed})
		add(step{name: "PruneImages", run: n.pruneImages, after: all(addons)})
		add(step{name: "StartBackups", run: n.startBackups, after: committed})
	}
	return steps
}

func all(steps ...*step) []*step { return steps }
