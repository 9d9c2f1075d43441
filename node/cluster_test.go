//go:build linux

package node

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/kubeadmtest"
	"monok8s.io/monok8s/node/controlplane"
	"monok8s.io/monok8s/node/local"
	"monok8s.io/monok8s/node/nodetest"
	"monok8s.io/monok8s/upgrade"
	"monok8s.io/monok8s/upgrade/turn"
)

// site is the machines of one cluster, with the configs that `ctl create cluster` writes.
type site struct {
	t       *testing.T
	cluster *kubeadmtest.Cluster
	keys    keys.Set
}

const token = "abcdef.0123456789abcdef"

func newSite(t *testing.T) site {
	set, err := keys.New()
	require.NoError(t, err)
	return site{t, kubeadmtest.NewCluster(t), set}
}

// add switches on node-N at 192.0.2.1N.
func (s site) add(n int, spec string) *box {
	b := install(s.t, nodetest.Options{
		Cluster: s.cluster, Hostname: fmt.Sprint("node-", n), Address: fmt.Sprintf("192.0.2.1%d/24", n),
		Spec: "apiServerEndpoint: 192.0.2.100:6443\nbootstrapToken: " + token + "\n" + spec,
	})
	b.switchOn()
	return b
}

func (s site) controlPlane(n int) *box {
	b := s.add(n, "virtualIP: 192.0.2.100\ncontrolPlaneAddresses: [192.0.2.11, 192.0.2.12, 192.0.2.13]\n"+
		"initControlPlane: true\nclusterKeys: "+s.keys.Text())
	b.awaitReady()
	return b
}

func (s site) caHash() string {
	hash, err := keys.Hash(s.keys.CA())
	require.NoError(s.t, err)
	return hash
}

func (s site) worker(n int) *box {
	return s.add(n, "clusterRole: worker\ninitControlPlane: false\ndiscoveryTokenCACertHash: "+s.caHash())
}

func TestAWorkerWaitsForItsClusterAndJoinsIt(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		worker := site.worker(2)
		worker.awaitSaid("ok    RepairFiles")
		first := site.controlPlane(1)
		worker.awaitReady()

		assert.Subset(t, worker.stepNames(), []string{"WriteWorkerFiles", "RunKubeadmJoin"})
		assert.NotContains(t, worker.stepNames(), "StartBackups")
		assert.False(t, kube.IsControlPlane(worker.node()))
		time.Sleep(5 * time.Second)
		assert.Contains(t, first.Take("route pods"), "route pods [{10.244.1.0/24 192.0.2.12 192.0.2.12}]")
		_, err := worker.Local().Kubeconfig()
		assert.ErrorContains(t, err, "this node is a worker")

		order := orderFor(t, nodetest.Release(revision, nodetest.EtcdVersion))
		attempt, err := worker.Local().Upgrade(t.Context(), order, local.TrialOptions{}, func(image.Progress) {})
		require.NoError(t, err)
		assert.True(t, attempt.AwaitsTurn(), "a node of several doesn't reboot until the controller lets it")
		worker.awaitUpgrade(upgrade.Committed)
	})
}

func TestEtcdsLeaderAloneHoldsTheVirtualIPWhileEtcdIsFull(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		leader, second, third := site.controlPlane(1), site.controlPlane(2), site.controlPlane(3)
		refuseLeases := func(r *http.Request) error {
			if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/leases/") {
				return errors.New("etcdserver: mvcc: database space exceeded")
			}
			return nil
		}
		require.Equal(t, []string{"hold 192.0.2.100"}, leader.Take("hold", "release"))

		site.cluster.API.Fail(refuseLeases)
		time.Sleep(30 * time.Second)
		assert.Equal(t, []string{"release 192.0.2.100"}, leader.Take("hold", "release"), "etcd is not full yet")

		leader.Kubernetes.FillEtcd(100)
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"hold 192.0.2.100"}, leader.Take("hold", "release"))
		assert.Empty(t, append(second.Take("hold"), third.Take("hold")...))
	})
}

func TestARuleThatRefusesLeasesIsNamed(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		b := site.controlPlane(1)
		site.cluster.API.Fail(func(r *http.Request) error {
			if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/kube-system/leases/") {
				return errors.New("ValidatingAdmissionPolicy 'labels' denied request")
			}
			return nil
		})
		b.awaitProblem("refuses this node the Lease of the virtual IP")
		b.awaitProblem("exempt the user monok8s:virtual-ip from that policy")
		b.awaitProblem("refuses this node the Lease of the upgrade controller")

		site.cluster.API.Fail(nil)
		time.Sleep(10 * time.Second)
		assert.Empty(t, b.status().Problems)
	})
}

func TestThreeControlPlanesWithOneConfigFormOneCluster(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		first, second, third := site.controlPlane(1), site.controlPlane(2), site.controlPlane(3)
		assert.Contains(t, second.Console.String(), "exists, so this node joins it")
		assert.Equal(t, []string{"node-1", "node-2", "node-3"}, site.cluster.EtcdMembers())
		require.Equal(t, []string{"hold 192.0.2.100"}, first.Take("hold", "release"))
		require.NoError(t, second.mayGoDown())

		first.cutPower()
		time.Sleep(30 * time.Second)
		assert.Len(t, append(second.Take("hold"), third.Take("hold")...), 1, "one of the others takes the virtual IP")
		assert.ErrorContains(t, second.mayGoDown(), "quorum")

		remove := kube.Annotations{turn.RemoveMember: "node-1"}
		require.NoError(t, site.cluster.API.Client().Annotate(t.Context(), "node-2", remove))
		second.awaitSaid("node-1 is no longer a member of etcd")
		assert.Equal(t, []string{"node-2", "node-3"}, site.cluster.EtcdMembers())
	})
}

func (b *box) mayGoDown() error {
	return controlplane.MayGoDown(b.t.Context(), b.Info().Cluster(b.published().Spec))
}

func TestAControlPlaneWhoseEtcdIsSlowMayNotGoDown(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		first := site.controlPlane(1)
		cluster := first.Info().Cluster(first.published().Spec)
		first.Kubernetes.FailOn("etcd ", errors.New("context deadline exceeded"))
		assert.NoError(t, controlplane.MayGoDown(t.Context(), cluster), "a single node has no quorum to keep")
		first.Kubernetes.FailOn("etcd ", nil)

		site.controlPlane(2)
		time.Sleep(15 * time.Second)
		first.Kubernetes.FailOn("etcd ", errors.New("context deadline exceeded"))
		assert.ErrorContains(t, controlplane.MayGoDown(t.Context(), cluster), "etcd doesn't say")
		first.awaitProblem("asking etcd for its members")
	})
}

func TestAControlPlaneUploadsItsKeysWhileAnOfferExists(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.Cluster.API.Put(&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: kubeadm.OfferedKeys},
			Data:       map[string][]byte{kubeadm.KeyOfOffer: []byte("00ff")},
		})
		b.Kubernetes.Calls()
		time.Sleep(time.Minute)
		assert.Len(t, b.Kubernetes.Calls(), 1)
		secrets := b.Cluster.API.Client().Secrets(metav1.NamespaceSystem)
		_, err := secrets.Get(t.Context(), kubeadm.UploadedKeys, metav1.GetOptions{})
		assert.NoError(t, err)
	})
}

func TestAWorkerDoesNotPublishAnOutageOfTheAPIOnceThatIsOver(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		first, worker := site.controlPlane(1), site.worker(2)
		worker.awaitReady()
		before := worker.published().Status.Conditions

		first.cutPower()
		worker.awaitProblem("publishing the node's status: ")
		first.switchOn()
		worker.awaitReady()
		assert.Equal(t, before, worker.published().Status.Conditions)
	})
}
