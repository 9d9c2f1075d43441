//go:build linux

package node

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/kubeadmtest"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/local"
	"monok8s.io/monok8s/node/nodetest"
	"monok8s.io/monok8s/upgrade"
	"monok8s.io/monok8s/upgrade/turn"
)

// elections says for each pod whether it elects, and who holds its Lease.
func (b *box) elections() (said []string) {
	for _, pod := range kubeadm.ElectedPods {
		holder := ""
		lease, err := b.Cluster.API.Client().Leases("kube-system").Get(b.t.Context(), pod, metav1.GetOptions{})
		if err == nil && lease.Spec.HolderIdentity != nil {
			holder = *lease.Spec.HolderIdentity
		}
		said = append(said, fmt.Sprintf("%t %s", strings.Contains(b.manifest(pod), "--leader-elect=true"), holder))
	}
	return said
}

// electing is a pod that elects, and whose Lease is free.
const electing = "true "

// withoutElection is a pod that doesn't elect, and whose Lease a node has reserved.
func withoutElection(node string) string { return "false monok8s-without-election_" + node }

func (b *box) awaitElections(both string) {
	b.t.Helper()
	b.await("the elections "+both, func() bool { return assert.ObjectsAreEqual([]string{both, both}, b.elections()) })
}

func TestALoneControlPlaneElectsOnlyDuringAnUpgradeOfKubernetes(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		assert.Contains(t, b.manifest(state.EtcdPod), "--backend-batch-interval=30s")
		b.awaitElections(withoutElection("box"))
		assert.Empty(t, b.Take("stop kubelet"), "the pods start without elections")

		b.Cluster.API.Writes()
		b.cutPower()
		b.switchOn()
		b.awaitReady()
		b.changeSettings(apiServerFlag("event-ttl"))
		time.Sleep(time.Minute)
		assert.NotContains(t, strings.Join(b.Cluster.API.Writes(), "\n"), "leases/kube-")
		b.awaitElections(withoutElection("box"))

		var duringKubeadm []string
		b.Kubernetes.Fail(func(call string) error {
			if strings.Contains(call, "apply phase control-plane") {
				duringKubeadm = append(duringKubeadm, b.manifest(state.ControllerManagerPod))
			}
			return nil
		})
		b.upgradeTo(nodetest.Release(nextMinor, nodetest.EtcdVersion))
		b.awaitUpgrade(upgrade.OnTrial)
		require.Len(t, duringKubeadm, 1)
		assert.Contains(t, duringKubeadm[0], "--leader-elect=true", "when kubeadm restarts the API server")
		time.Sleep(40 * time.Second)
		assert.Equal(t, []string{electing, electing}, b.elections())
		b.Kubernetes.Fail(func(call string) error {
			if call == "stop "+state.SchedulerPod { // The real one empties its Lease when it stops.
				b.Cluster.API.Put(&coordinationv1.Lease{
					ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: state.SchedulerPod},
				})
			}
			return nil
		})
		b.awaitUpgrade(upgrade.Committed)
		time.Sleep(100 * time.Second)
		assert.Equal(t, []string{electing, electing}, b.elections(), "the next node may yet be upgraded by hand")
		b.awaitElections(withoutElection("box"))
		b.awaitReady()
		assert.NoError(t, b.Kubernetes.Healthy())
	})
}

func TestElectionsStayOnWhileNodesAreDrainedOrTheDiskIsFull(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.upgradeTo(nodetest.Release(nextMinor, nodetest.EtcdVersion))
		b.awaitUpgrade(upgrade.OnTrial)
		b.Cluster.API.Fail(func(r *http.Request) error {
			if r.Method != http.MethodGet && regexp.MustCompile("osupgrades/next|nodes/worker").MatchString(r.URL.Path) {
				return errors.New("the test stands in for the controller")
			}
			return nil
		})
		rollout := &v1alpha1.OSUpgrade{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "next"}}
		rollout.Status.Phase = v1alpha1.UpgradeRollingOut
		b.Cluster.API.Put(rollout)
		b.awaitUpgrade(upgrade.Committed)
		b.Take()
		checkUndisturbed := func(why string) {
			time.Sleep(3 * time.Minute)
			require.Equal(t, []string{electing, electing}, b.elections(), why)
			require.Empty(t, b.Take("stop kubelet"), why)
		}
		checkUndisturbed("a rollout")
		rollout.Status.Phase = v1alpha1.UpgradeAccepted
		b.Cluster.API.Put(rollout)
		checkUndisturbed("a rollout that is about to begin")

		worker := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker"}}
		turn.Marked.Set(worker, turn.Mark{For: "by hand"})
		b.Cluster.API.Put(worker)
		rollout.Status.Phase = v1alpha1.UpgradeCompleted
		b.Cluster.API.Put(rollout)
		checkUndisturbed("a turn")

		worker.Annotations = nil
		turn.Requested.Set(worker, turn.Request{Key: "by hand"})
		b.Cluster.API.Put(worker)
		checkUndisturbed("a request for a turn")

		good := b.Path(state.GoodSet)
		require.NoError(t, errors.Join(os.Remove(good), os.MkdirAll(good+"/in-the-way", 0o700)))
		worker.Annotations = map[string]string{string(turn.Marked): "damaged", string(turn.Requested): "damaged"}
		b.Cluster.API.Put(worker)
		checkUndisturbed("files that can't be written")
		b.awaitProblem("turning leader election on or off")

		require.NoError(t, os.RemoveAll(good))
		b.awaitElections(withoutElection("box"))
	})
}

func TestAControlPlaneWithWorkersHoldsATurnWhileItStopsElecting(t *testing.T) {
	for name, meanwhile := range map[string]func(*box){
		"undisturbed": func(*box) {},
		"a power cut": func(b *box) { b.cutPower(); b.switchOn(); b.awaitReady() },
	} {
		t.Run(name, func(t *testing.T) {
			story(t, func(t *testing.T) {
				b := ready(t, nodetest.Options{})
				b.upgradeTo(nodetest.Release(nextMinor, nodetest.EtcdVersion))
				b.awaitUpgrade(upgrade.Committed)
				b.Cluster.API.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker"}})
				inTurn := func() bool {
					_, claims := turn.Rebooting.Get(b.node())
					return claims
				}
				atStop := make(chan bool, 100)
				b.Kubernetes.Fail(func(call string) error {
					if call == "stop "+state.ControllerManagerPod {
						atStop <- inTurn()
					}
					return nil
				})
				b.awaitElections(withoutElection("box"))
				assert.True(t, <-atStop, "when the controller manager stops")
				time.Sleep(30 * time.Second)
				assert.True(t, inTurn(), "while the new one starts")

				meanwhile(b)
				time.Sleep(90 * time.Second)
				assert.False(t, inTurn())
			})
		})
	}
}

func TestARestoredClusterStartsWithoutElections(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		_, err := b.Local().Snapshot(t.Context(), b.Path("backup"))
		require.NoError(t, err)
		b.cutPower()
		for _, pod := range kubeadm.ElectedPods { // These are the manifests that kubeadm writes on a blank disk.
			b.WriteFile(state.Manifest(pod), strings.Replace(b.manifest(pod), "--leader-elect=false", "--leader-elect=true", 1))
		}
		b.switchOn()
		b.awaitReady()
		b.awaitElections(electing)

		_, err = b.Local().Restore(t.Context(), b.Path("backup"))
		require.NoError(t, err)
		b.awaitSaid("ok    RestoreBackup")
		b.awaitReady()
		assert.NotContains(t, b.manifest(state.ControllerManagerPod), "--leader-elect=true")
		b.awaitElections(withoutElection("box"))
	})
}

func TestAControlPlaneThatJoinsWaitsUntilTheFirstElects(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		options := func(n int, spec string) nodetest.Options {
			return nodetest.Options{
				Cluster: site.cluster, Hostname: fmt.Sprint("node-", n), Address: fmt.Sprintf("192.0.2.1%d/24", n),
				Spec: "bootstrapToken: " + token + "\nclusterKeys: " + site.keys.Text() + "\n" + spec,
			}
		}
		first := ready(t, options(1, ""))
		first.awaitElections(withoutElection("node-1"))

		resume := make(chan struct{})
		first.atBoot = func() { <-resume }
		require.NoError(t, first.tryPatch("skipImageCheck: true")) // This ends the agent, and leaves the pods.
		time.Sleep(30 * time.Second)
		second := ready(t, options(2, "apiServerEndpoint: 192.0.2.11:6443\ninitControlPlane: false"))
		time.Sleep(time.Minute)
		const fenced = "true monok8s-without-election_node-1"
		assert.Equal(t, []string{fenced, fenced}, second.elections())

		close(resume)
		first.awaitElections(electing)
		first.awaitReady()
		assert.NoError(t, first.Kubernetes.Healthy())
		good, err := state.Root(first.Path("")).LoadSet(state.GoodSet)
		require.NoError(t, err)
		assert.Contains(t, string(good[state.Manifest(state.SchedulerPod)]), "--leader-elect=true")
	})
}

func TestAReleaseThatWouldNeverElectAgainGetsElectionsOnlyWithFreeLeases(t *testing.T) {
	for want, refusal := range map[string]error{electing: nil, withoutElection("box"): errors.New("etcd is full")} {
		t.Run(want, func(t *testing.T) {
			story(t, func(t *testing.T) {
				b := ready(t, nodetest.Options{})
				b.awaitElections(withoutElection("box"))
				b.Cluster.API.Fail(func(r *http.Request) error {
					if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "leases/kube-") {
						return refusal
					}
					return nil
				})
				atBoot := make(chan []string, 10)
				b.atBoot = func() { atBoot <- b.elections() }
				older := nodetest.Release(revision, nodetest.EtcdVersion)
				older.Formats.Elections = 0
				_, err := b.Local().Upgrade(t.Context(), orderFor(t, older), local.TrialOptions{}, nil)
				require.NoError(t, err)
				assert.Equal(t, []string{want, want}, <-atBoot)
			})
		})
	}
}

func TestAControllerManagerWithoutAnElectionStartsAnewWithTheAPIServer(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		stopped := make(chan string, 100)
		b.Kubernetes.Fail(func(call string) error {
			if pod, found := strings.CutPrefix(call, "stop "); found {
				stopped <- pod
			}
			return nil
		})
		b.changeSettings(apiServerFlag("event-ttl"))
		require.Len(t, stopped, 2)
		assert.Equal(t, []string{state.ControllerManagerPod, state.APIServerPod}, []string{<-stopped, <-stopped})

		b.WriteFile("/policy", "all")
		b.changeSettings("kubeadmPatch: '{kind: ClusterConfiguration, controllerManager: " +
			"{extraArgs: [{name: " + kubeadmtest.FileFlag + ", value: /policy}]}}'")
		b.cutPower()
		require.NoError(t, os.Remove(b.Path("/policy"))) // So it is crashing when the API server gets ready.
		b.Take()
		b.switchOn()
		time.Sleep(10 * time.Minute)
		assert.Equal(t, []string{"start kubelet", "stop kubelet", "start kubelet"}, b.Take("start kubelet", "stop kubelet"))
	})
}

func TestAControllerManagerWithoutAnElectionStartsAnewOnceInEachOutageOfTheAPI(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		var stops atomic.Int32
		b.Kubernetes.Fail(func(call string) error {
			if call == "stop "+state.ControllerManagerPod {
				stops.Add(1)
			}
			return nil
		})
		outage := func(lasts time.Duration) {
			b.Cluster.API.Fail(func(*http.Request) error { return errors.New("etcd doesn't answer") })
			time.Sleep(lasts)
			b.Cluster.API.Fail(nil)
			time.Sleep(time.Minute)
		}
		outage(4 * time.Second)
		assert.Zero(t, stops.Load(), "a moment")
		outage(11 * time.Second)
		assert.EqualValues(t, 1, stops.Load())
		assert.Empty(t, b.Take("stop kubelet"))

		b.WriteFile("/policy", "all")
		b.changeSettings("kubeadmPatch: '{kind: ClusterConfiguration, controllerManager: " +
			"{extraArgs: [{name: " + kubeadmtest.FileFlag + ", value: /policy}]}}'")
		require.NoError(t, os.Remove(b.Path("/policy"))) // So it is crashing when the API server returns.
		b.Take()
		stops.Store(0)
		outage(time.Minute)
		assert.EqualValues(t, 1, stops.Load())
		assert.Equal(t, []string{"stop kubelet", "start kubelet"}, b.Take("start kubelet", "stop kubelet"))
	})
}

func TestAPodWithTheUsersOwnElectionFlagsElectsAndGetsItsLeaseAtABoot(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.awaitElections(withoutElection("box"))
		require.NoError(t, b.tryPatch("kubeadmPatch: '{kind: ClusterConfiguration, "+
			"scheduler: {extraArgs: [{name: leader-elect, value: \"true\"}]}}'"))
		b.await("the scheduler's Lease", func() bool { return b.elections()[1] == electing })
		// The change waits for a leader if there is a Lease, and the stand-in for the scheduler takes none.
		leases := b.Cluster.API.Client().Leases("kube-system")
		require.NoError(t, leases.Delete(t.Context(), state.SchedulerPod, metav1.DeleteOptions{}))
		b.awaitSaid(settingsChanged)

		b.Cluster.API.Put(&coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: state.SchedulerPod},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("box_1"), RenewTime: new(metav1.NowMicro())},
		})
		agents := b.agents.Load()
		require.NoError(t, b.tryPatch("bootstrapToken: "+token))
		b.await("a new agent", func() bool { return b.agents.Load() > agents })
		b.awaitReady()
		require.Equal(t, "true box_1", b.elections()[1], "that scheduler still runs")

		b.cutPower()
		time.Sleep(time.Second)
		b.switchOn()
		b.awaitReady()
		assert.Equal(t, []string{withoutElection("box"), electing}, b.elections())
	})
}

func TestControlPlanesWithAVirtualIPKeepKubernetesOwnElections(t *testing.T) {
	story(t, func(t *testing.T) {
		b := newSite(t).controlPlane(1)
		time.Sleep(time.Minute)
		assert.Equal(t, []string{electing, electing}, b.elections())
		assert.NotContains(t, b.manifest(state.SchedulerPod), "leader-elect-")
	})
}
