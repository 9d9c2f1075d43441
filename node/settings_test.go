//go:build linux

package node

import (
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/kubeadm/keys"
	"monok8s.io/monok8s/kubeadm/kubeadmtest"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/nodetest"
	"monok8s.io/monok8s/status"
)

const settingsChanged = "The control plane runs with its new settings"

func apiServerFlag(name string) string {
	return "kubeadmPatch: '{kind: ClusterConfiguration, apiServer: {extraArgs: [{name: " + name + ", value: x}]}}'"
}

func (b *box) tryPatch(spec string) error {
	_, err := b.Local().PatchConfig(b.t.Context(), []config.File{nodetest.ConfigFile(spec)}, 0)
	b.TouchConfig()
	return err
}

// changeSettings patches the config, and waits until the control plane follows.
func (b *box) changeSettings(spec string) {
	b.t.Helper()
	before := strings.Count(b.Console.String(), settingsChanged)
	require.NoError(b.t, b.tryPatch(spec))
	b.await("new settings", func() bool { return strings.Count(b.Console.String(), settingsChanged) > before })
	b.awaitReady()
	time.Sleep(time.Second) // The node stores them in the cluster last.
}

func (b *box) apiServerNames() []string {
	cert, err := keys.Certificate([]byte(b.ReadFile(state.PKIDir + "/apiserver.crt")))
	require.NoError(b.t, err)
	return cert.DNSNames
}

func (b *box) storedConfig() string {
	stored, err := b.Cluster.API.Client().ConfigMaps("kube-system").Get(b.t.Context(), "kubeadm-config", metav1.GetOptions{})
	require.NoError(b.t, err)
	return stored.Data["ClusterConfiguration"]
}

func (b *box) manifest(pod string) string { return b.ReadFile(state.Manifest(pod)) }

func TestANameIsAddedToARunningAPIServerAndRemovedAgain(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.Kubernetes.FailOn("stop ", errors.New("no pod has to stop for a name"))
		b.changeSettings("subjectAltNames: [shop.example.com]")
		assert.Contains(t, b.apiServerNames(), "shop.example.com")
		assert.Contains(t, b.storedConfig(), "shop.example.com")

		b.changeSettings("subjectAltNames: []")
		assert.NotContains(t, b.apiServerNames(), "shop.example.com")
		assert.NotContains(t, b.storedConfig(), "shop.example.com")
	})
}

func TestAFlagIsAddedToARunningAPIServer(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		etcd := b.manifest(state.EtcdPod)
		b.changeSettings(apiServerFlag("event-ttl"))
		assert.Contains(t, b.manifest(state.APIServerPod), "--event-ttl=x")
		assert.Equal(t, etcd, b.manifest(state.EtcdPod))
		assert.Contains(t, b.storedConfig(), "event-ttl")

		b.cutPower()
		b.switchOn()
		b.awaitReady()
		time.Sleep(time.Minute)
		assert.Contains(t, b.manifest(state.APIServerPod), "--event-ttl=x")
		assert.Equal(t, 1, strings.Count(b.Console.String(), settingsChanged))
	})
}

func TestTheAPIServerStopsWithAnEtcdThatGetsAFlag(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.Kubernetes.FailOn("stop kube-apiserver", errors.New("it was asked to stop"))
		const patch = "{kind: ClusterConfiguration, etcd: {local: {extraArgs: [{name: log-level, value: warn}]}}}"
		require.NoError(t, b.tryPatch("kubeadmPatch: '"+patch+"'"))
		b.awaitProblem("it was asked to stop")
	})
}

func TestWhatARunningClusterCanNotFollowInAPatchIsRefused(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		err := b.tryPatch("kubeadmPatch: '{kind: ClusterConfiguration, etcd: {local: {dataDir: /mnt}}}'")
		assert.ErrorContains(t, err, "only these can change in its ClusterConfiguration: apiServer,")
	})
}

func TestAFlagThatStopsTheAPIServerIsUndoneAndNotTriedAgain(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		before := b.manifest(state.APIServerPod)
		require.NoError(t, b.tryPatch(apiServerFlag(kubeadmtest.UnknownFlag)))
		const undone = "was undone: kube-apiserver keeps stopping: unknown flag: --no-such-flag"
		b.awaitProblem(undone)
		assert.Equal(t, before, b.manifest(state.APIServerPod))
		assert.NoError(t, b.Kubernetes.Healthy())
		assert.NotContains(t, b.storedConfig(), kubeadmtest.UnknownFlag)
		assert.Equal(t, status.SettingsUndone, b.status().Actions[0].Reason)

		assert.Empty(t, state.Root(b.Root).AppliedPatch("the config's"), "upgrades and restores don't get the flag")

		b.cutPower()
		b.switchOn()
		b.awaitProblem(undone)
		assert.Equal(t, 1, strings.Count(b.Console.String(), "Changing the control plane's settings"))
		b.changeSettings(apiServerFlag("event-ttl"))
	})
}

func TestAPowerCutWhileABadFlagIsTriedLeavesANodeThatBoots(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		require.NoError(t, b.tryPatch(apiServerFlag(kubeadmtest.UnknownFlag)))
		b.await("the bad flag", func() bool { return b.Kubernetes.Healthy() != nil })
		b.cutPower()
		b.switchOn()
		b.awaitProblem("was undone")
		assert.NoError(t, b.Kubernetes.Healthy())
	})
}

func TestControlPlanesChangeTheirSettingsOneAtATime(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		boxes := []*box{site.controlPlane(1), site.controlPlane(2), site.controlPlane(3)}
		time.Sleep(30 * time.Second)
		for _, b := range boxes {
			require.NoError(t, b.tryPatch(apiServerFlag("event-ttl")+"\nsubjectAltNames: [shop.example.com]"))
		}
		for start, done := time.Now(), 0; done < len(boxes); time.Sleep(time.Second) {
			require.Less(t, time.Since(start), 10*time.Minute)
			begun := 0
			done = 0
			for _, b := range boxes {
				begun += strings.Count(b.Console.String(), "Changing the control plane's settings")
				done += strings.Count(b.Console.String(), settingsChanged)
			}
			require.LessOrEqual(t, begun-done, 1)
		}
		for _, b := range boxes {
			assert.Contains(t, b.manifest(state.APIServerPod), "--event-ttl=x")
			assert.Contains(t, b.apiServerNames(), "shop.example.com")
		}
		assert.Equal(t, []string{"node-1", "node-2", "node-3"}, site.cluster.EtcdMembers())
	})
}

func TestAnUndoThatFailsIsTriedAgain(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		require.NoError(t, b.tryPatch(apiServerFlag(kubeadmtest.UnknownFlag)))
		b.await("the bad flag", func() bool { return b.Kubernetes.Healthy() != nil })
		time.Sleep(10 * time.Second)
		b.Kubernetes.FailOn("stop ", errors.New("the runtime is busy"))
		b.awaitProblem("undoing the change: ")
		b.Kubernetes.FailOn("stop ", nil)
		b.awaitProblem("was undone")
		b.await("the API server", func() bool { return b.Kubernetes.Healthy() == nil })
	})
}

func TestSettingsThatTheClusterRefusesToStoreAreNotAppliedTwice(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.Cluster.API.Fail(func(r *http.Request) error {
			if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/kubeadm-config") {
				return errors.New("a webhook is down")
			}
			return nil
		})
		require.NoError(t, b.tryPatch(apiServerFlag("event-ttl")))
		b.awaitProblem("storing them in the cluster")
		time.Sleep(5 * time.Minute)
		b.Cluster.API.Fail(nil)
		b.await("the stored flag", func() bool { return strings.Contains(b.storedConfig(), "event-ttl") })
		assert.Equal(t, 1, strings.Count(b.Console.String(), "Changing the control plane's settings"))
	})
}

func TestAControlPlaneDoesNotDropTheFlagsOfAnother(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		first, second := site.controlPlane(1), site.controlPlane(2)
		site.controlPlane(3)
		time.Sleep(30 * time.Second)
		first.changeSettings(apiServerFlag("oidc-issuer-url"))
		require.NoError(t, second.tryPatch(apiServerFlag("event-ttl")))
		second.awaitProblem("this node's kubeadmPatch lacks: apiServer's oidc-issuer-url; give all control planes the same")
		assert.Contains(t, first.storedConfig(), "oidc-issuer-url")
		second.changeSettings(apiServerFlag("oidc-issuer-url"))
	})
}

func TestASettingThatStopsWorkingLaterIsNamedAndCanBeTakenBack(t *testing.T) {
	for component, pod := range map[string]string{"apiServer": state.APIServerPod, "scheduler": state.SchedulerPod} {
		t.Run(component, func(t *testing.T) {
			story(t, func(t *testing.T) {
				b := ready(t, nodetest.Options{})
				b.WriteFile("/policy", "all")
				b.changeSettings("kubeadmPatch: '{kind: ClusterConfiguration, " + component +
					": {extraArgs: [{name: " + kubeadmtest.FileFlag + ", value: /policy}]}}'")
				require.NoError(t, os.Remove(b.Path("/policy")))
				require.NoError(t, b.Kubernetes.StopPod(t.Context(), pod))
				b.awaitProblem(pod + " keeps stopping: no such file: /policy")
				b.changeSettings("kubeadmPatch: ''")
				assert.NoError(t, b.Kubernetes.Healthy())
			})
		})
	}
}

func TestASettingThatFailsOnlyInTheLeaderOrUnderTheKubeletsProbesIsUndone(t *testing.T) {
	now := metav1.NowMicro()
	for reason, object := range map[string]runtime.Object{
		"no kube-controller-manager stays the leader": &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: state.ControllerManagerPod},
			Spec:       coordinationv1.LeaseSpec{AcquireTime: &now, RenewTime: &now, LeaseDurationSeconds: new(int32(15))},
		},
		"kube-apiserver fails the kubelet's probes": &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: state.APIServerPod + "-node-1"},
		},
	} {
		t.Run(reason, func(t *testing.T) {
			story(t, func(t *testing.T) {
				b := newSite(t).controlPlane(1) // With its virtual IP, it elects.
				b.Cluster.API.Put(object)
				require.NoError(t, b.tryPatch(apiServerFlag("event-ttl")))
				b.awaitProblem(reason)
				assert.NotContains(t, b.manifest(state.APIServerPod), "event-ttl")
			})
		})
	}
}

func TestTheUsersOwnFilesBesideKubeadmsAreNotRestored(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		const ca, conf = state.PKIDir + "/oidc-ca.crt", "/etc/kubernetes/cloud.conf"
		b.WriteFile(ca, b.ReadFile(state.CACert))
		b.WriteFile(conf, "[Global]")
		b.changeSettings("subjectAltNames: [shop.example.com]") // This saves the good copies.
		require.NoError(t, os.Remove(b.Path(ca)))
		b.WriteFile(conf, "[Local]")
		time.Sleep(10 * time.Minute)
		assert.NoFileExists(t, b.Path(ca))
		assert.Equal(t, "[Local]", b.ReadFile(conf))
	})
}
