//go:build linux

package node

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/addons"
	"monok8s.io/monok8s/addons/metrics"
	"monok8s.io/monok8s/addons/policy"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/local"
	"monok8s.io/monok8s/node/nodetest"
)

func (b *box) addonsOn() (names []string) {
	for _, addon := range b.status().Addons {
		if addon.On {
			names = append(names, addon.Name)
		}
	}
	return names
}

func (b *box) addonObjects() (kinds []string) {
	for _, ref := range []kube.Ref{
		{APIVersion: "v1", Kind: "ConfigMap", Namespace: "kube-system", Name: "monok8s-addons"},
		{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass", Name: "local"},
		{APIVersion: "apiregistration.k8s.io/v1", Kind: "APIService", Name: "v1beta1.metrics.k8s.io"},
		{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRoleBinding", Name: "monok8s:network-policy"},
	} {
		found, err := b.Cluster.API.Client().Metadata(b.t.Context(), ref)
		require.NoError(b.t, err)
		if found != nil {
			kinds = append(kinds, ref.Kind)
		}
	}
	return kinds
}

func (b *box) addIsolatedPod() {
	b.Cluster.API.Put(&networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "deny-all"},
		Spec:       networkingv1.NetworkPolicySpec{PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}},
	})
	b.Cluster.API.Put(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}, Spec: corev1.PodSpec{NodeName: "box"},
		Status: corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: "10.244.0.5"}}},
	})
	time.Sleep(5 * time.Second)
}

func TestANewClusterHasEveryAddonUntilItIsTurnedOff(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.addIsolatedPod()
		assert.Equal(t, []string{"localStorage", "loadBalancer", "networkPolicy", "metrics"}, b.addonsOn())
		assert.Equal(t, []string{"ConfigMap", "StorageClass", "APIService", "ClusterRoleBinding"}, b.addonObjects())
		assert.Contains(t, b.Addons.Table(policy.Table), "10.244.0.5")

		b.Take()
		b.cutPower()
		b.switchOn()
		b.awaitReady()
		assert.Empty(t, b.Take("load table"), "a new agent never loads the rules of a cluster that it has not read yet")

		b.Apply("addons: {localStorage: false, networkPolicy: false, metrics: false}")
		time.Sleep(10 * time.Second)
		assert.Equal(t, []string{"ConfigMap"}, b.addonObjects())
		assert.Empty(t, b.Addons.Table(policy.Table))

		b.deleteConfigMap("monok8s-addons")
		time.Sleep(5 * time.Second)
		assert.Equal(t, []string{"ConfigMap"}, b.addonObjects())
		assert.Equal(t, []string{"loadBalancer"}, b.addonsOn())
		assert.EqualValues(t, 2, b.agents.Load())
	})
}

func TestAClusterFromBeforeTheAddonsHasNoneUntilItAsks(t *testing.T) {
	story(t, func(t *testing.T) {
		b := install(t, nodetest.Options{})
		b.Fail("start kubelet", errors.New("not yet"))
		b.switchOn()
		journal := state.Root(b.Root).Journal()
		b.await("an identity", func() bool { return journal.InstallID() != "" })
		require.NoError(t, journal.Update(func(r *state.Record) { r.Identity.WithAddons = false }))
		b.Fail("start kubelet", nil)
		b.awaitReady()
		b.addIsolatedPod()
		assert.Empty(t, b.addonsOn())
		assert.Empty(t, b.addonObjects())
		assert.Empty(t, b.Addons.Table(policy.Table))
		facts, err := addons.Preview(t.Context(), b.Cluster.API.Client(), b.status().Addons[2])
		require.NoError(t, err)
		assert.Contains(t, facts, "would drop the traffic that these don't allow: shop/deny-all")

		b.Apply("addons: {networkPolicy: true}")
		b.await("the rules", func() bool { return b.Addons.Table(policy.Table) != "" })
		assert.Equal(t, []string{"networkPolicy"}, b.addonsOn())
	})
}

func TestAnAddonThatFailsIsReportedAndHoldsUpNoBoot(t *testing.T) {
	story(t, func(t *testing.T) {
		b := install(t, nodetest.Options{})
		b.Fail("listen "+metrics.Address, errors.New("address already in use"))
		b.Fail("load table", errors.New("no such family"))
		b.switchOn()
		b.awaitSaid("box is Ready after")
		b.addIsolatedPod()
		b.awaitProblem("starting the metrics API: address already in use")
		b.awaitProblem("no such family; pods in a namespace that has a policy don't start")
	})
}

func TestAShutdownWithdrawsTheMetricsAPIOnlyForAReleaseWithoutIt(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.shutDown()
		b.switchOn()
		b.awaitReady()
		assert.NotContains(t, strings.Join(b.Cluster.API.Writes(), "\n"), "DELETE /apis/apiregistration")

		older := nodetest.Release(nodetest.Version+"-r1", nodetest.EtcdVersion)
		older.Formats.Addons = 0
		order := orderFor(t, older)
		_, err := b.Local().Upgrade(t.Context(), order, local.TrialOptions{}, nil)
		require.NoError(t, err)
		b.await("the reboot", func() bool { return b.boots.Load() == 3 })
		assert.Contains(t, strings.Join(b.Cluster.API.Writes(), "\n"), "DELETE /apis/apiregistration")
	})
}

func TestANewAgentKeepsTheFirewallOpenForAFarNode(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{Spec: "network: {firewall: true}"})
		far := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "far"}}
		far.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "198.51.100.14"}}
		b.Cluster.API.Put(far)
		time.Sleep(5 * time.Second)
		b.Take()
		b.Apply("network: {firewall: true}\nskipImageCheck: true")
		b.await("the second agent", func() bool { return b.agents.Load() == 2 })
		b.awaitReady()
		raised := b.Take("firewall up")
		require.NotEmpty(t, raised)
		assert.Contains(t, raised[0], "{udp 4789 4789 198.51.100.14/32}")
	})
}

func TestAPodNetworkOfTheUsersOwnKeepsItsPolicies(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{Spec: "cniPlugin: none"})
		b.addIsolatedPod()
		assert.Empty(t, b.Addons.Table(policy.Table))
		assert.Equal(t, "on; left to your own pod network", b.status().Addons[2].State())
	})
}
