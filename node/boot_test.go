//go:build linux

package node

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/nodetest"
	"monok8s.io/monok8s/status"
)

// Scripts read these names, so they are part of the released interface.
var controlPlaneSteps = strings.Fields(`
	LoadConfig ReadBootState ConfigureNetwork ConfigureLinks ConfigureFirewall TuneKernel ServeRemoteControl ServeMetrics
	SetClock CheckDataPartition MountStorage StartServices PrepareKernel SeedImages KeepPodAddressOrder
	ValidateNodeIPAndAPIServerReachability
	PrepareShutdown StartContainerd ValidateRequiredImagesPresent LoadWorkloadImages FollowNameservers RepairFiles
	WatchCertificates RemoveFuturePods
	WaitForExistingClusterIfNeeded WriteControlPlaneFiles PrepareLeaderElection CheckEtcdData StartKubelet
	MaintainEtcd FollowEncryption
	FollowUpgradeJournal WaitForAPIServer FollowLeaderElection WatchControllerManager RunKubeadmInit KeepRegistered
	FollowUsers ApplyCRDs ReadAddonSettings KeepAddonObjects EnforceNetworkPolicy
	ConfigurePodNetwork WatchNodes ServeVolumes ServeLoadBalancers ServeResourceMetrics ShareReleases WatchEtcd
	ApplyLocalNodeMetadata StartUpgrades WaitForNodeReady ApplyManifests AssistUpgrades AllowLoadBalancers FinishUpgrade
	ServeCluster PruneImages ApplyClusterSettings WatchFiles SignServingCertificates CheckPods StartBackups SendBackups`)

func TestAFirstBootFormsACluster(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{Spec: "nodeLabels: {site: north}"})

		assert.Equal(t, controlPlaneSteps, b.stepNames())
		assert.Contains(t, b.Console.String(), "box is Ready after")
		assert.NotContains(t, b.Console.String(), "FAIL")
		assert.Equal(t, []string{"link up", "start containerd", "start kubelet"}, b.Take("link up", "start "))
		assert.True(t, kube.IsControlPlane(b.node()))
		assert.Equal(t, "north", b.node().Labels["site"])
		published := b.published().Status
		assert.True(t, meta.IsStatusConditionTrue(published.Conditions, v1alpha1.ConditionReady))
		assert.Equal(t, nodetest.Version, published.ControlPlane.Version)
		assert.Equal(t, []v1alpha1.EtcdMember{{Name: "box", Healthy: true}}, published.ControlPlane.EtcdMembers)
		assert.Len(t, b.backups(), 1)
	})
}

func (b *box) backups() []string {
	files, err := filepath.Glob(b.Path(paths.Backups + "/*.tar.zst"))
	require.NoError(b.t, err)
	return files
}

func TestABootWithoutKubernetesRunsOnlyTheMachinesSteps(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{WithoutKubernetes: true, Spec: "services: [{name: fan, command: [/bin/fan]}]"})
		assert.Equal(t, controlPlaneSteps[:12], b.stepNames())
		assert.Equal(t, []string{"start fan"}, b.Take("start "))
	})
}

func TestALaterBootKeepsTheClusterAndItsName(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		ca, uid := b.ReadFile(paths.Kubernetes+"/pki/ca.key"), b.node().UID
		b.cutPower()
		b.Network.Rename("another")
		b.Kubernetes.Calls()

		b.switchOn()
		b.awaitReady()
		assert.Equal(t, "box", b.status().Node)
		assert.Equal(t, ca, b.ReadFile(paths.Kubernetes+"/pki/ca.key"))
		assert.Equal(t, uid, b.node().UID)
		assert.Empty(t, b.Kubernetes.Calls(), "kubeadm has nothing to do")
		assert.Len(t, b.backups(), 1)
	})
}

func TestAFailingStepHoldsBackOnlyThoseThatNeedIt(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := install(t, nodetest.Options{Spec: "kernelModules: [absent]"})
		b.Fail("modprobe absent", errors.New("not found"))
		b.Fail("link up", errors.New("no carrier"))
		b.switchOn()
		b.awaitProblem("ConfigureNetwork: no carrier")
		assert.Empty(t, b.Take("start "))

		b.Fail("link up", nil)
		b.awaitSaid("ok    WaitForNodeReady")
		assert.Equal(t, []string{"TuneKernel: spec.kernelModules: absent: not found"}, b.status().Problems)
		ready := meta.FindStatusCondition(b.published().Status.Conditions, v1alpha1.ConditionReady)
		assert.Equal(t, metav1.ConditionFalse, ready.Status)
		assert.Contains(t, ready.Message, "absent: not found")

		b.Fail("modprobe absent", nil)
		b.awaitReady()
	})
}

func TestAStepWithinItsGraceIsNoProblem(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := install(t, nodetest.Options{})
		b.Fail("ask runtime", errors.New("starting"))
		b.switchOn()
		time.Sleep(30 * time.Second)
		assert.Equal(t, status.Booting, b.status().Phase)
		b.awaitProblem("StartContainerd: starting")
	})
}

func TestAServiceThatKeepsStoppingDegradesTheNode(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{WithoutKubernetes: true, Spec: "services: [{name: fan, command: [/bin/fan]}]"})
		b.Supervisor.Crash("fan", "exit status 1")
		b.awaitProblem("fan is not running: exit status 1; see `ctl logs fan`")
	})
}

func TestAShutdownStopsTheKubeletThenThePodsThenTheRuntime(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		require.NoError(t, os.Remove(b.Path(paths.Clock)))
		b.Take()
		b.shutDown()
		assert.Equal(t, []string{"stop kubelet", "stop pods", "stop containerd", "flush store"},
			b.Take("start ", "stop ", "flush "))
		assert.FileExists(t, b.Path(paths.Clock))
		assert.NotContains(t, b.Console.String(), "without waiting")
	})
}

func TestAShutdownGoesOnPastPodsThatDoNotStop(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.Fail("stop pods", errors.New("app hangs"))
		b.shutDown()
		assert.Contains(t, b.Console.String(), "Not every pod stopped well: app hangs")
		assert.Empty(t, b.Supervisor.States())
	})
}

func TestAShutdownAtAnyMomentOfAFirstBootLeavesANodeThatBoots(t *testing.T) {
	for _, stuck := range []string{"link up", "ask runtime", "pull ", "start kubelet", "pod network"} {
		t.Run(stuck, func(t *testing.T) {
			shortStory(t, func(t *testing.T) {
				b := install(t, nodetest.Options{})
				b.Fail(stuck, errors.New("not yet"))
				b.switchOn()
				time.Sleep(20 * time.Second)
				b.shutDown()
				assert.Empty(t, b.Supervisor.States())
				assert.NotContains(t, b.Console.String(), "is Ready")

				b.Fail(stuck, nil)
				b.switchOn()
				b.awaitReady()
			})
		})
	}
}

func TestABootRepairsFilesThatAPowerCutHasEmptied(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.cutPower()
		good := map[string]string{}
		for _, path := range []string{
			state.AdminKubeconfig, paths.Kubernetes + "/pki/ca.key", paths.Kubernetes + "/manifests/etcd.yaml",
		} {
			good[path] = b.ReadFile(path)
			b.WriteFile(path, "")
		}
		b.WriteFile(paths.CNIState+"/10.244.0.2", "")

		b.switchOn()
		b.awaitReady()
		for path, content := range good {
			assert.Equal(t, content, b.ReadFile(path), path)
		}
		assert.NoDirExists(t, b.Path(paths.CNIState))
	})
}

func TestEtcdDoesNotStartOnDataThatHasGone(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.cutPower()
		require.NoError(t, os.RemoveAll(b.Path("/var/lib/etcd")))
		b.Take()

		b.switchOn()
		b.awaitProblem("ctl etcd restore")
		assert.Empty(t, b.Take("start kubelet"))
	})
}

func TestAControlPlaneWhoseNodeWasDeletedComesBackAsOne(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.cutPower()
		require.NoError(t, b.Cluster.API.Client().Nodes().Delete(t.Context(), "box", metav1.DeleteOptions{}))
		b.switchOn()
		b.awaitReady()
		assert.True(t, kube.IsControlPlane(b.node()))
	})
}

func TestANodeRefusesAnotherKubernetesThanItsConfigNames(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := install(t, nodetest.Options{Spec: "kubernetesVersion: v1.37.2"})
		b.switchOn()
		b.awaitProblem("spec.kubernetesVersion: the config asks for v1.37.2, and the release has v1.36.3")
		b.Apply("kubernetesVersion: v1.36.3")
		b.awaitReady()
	})
}
