//go:build linux

package network

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/netcfg/allow"
)

var own = netip.MustParsePrefix("192.0.2.20/24")

func TestPodsAreRoutedOnlyWithinThePodSubnet(t *testing.T) {
	at := func(name, subnet, address string) *corev1.Node {
		return &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{PodCIDR: subnet},
			Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}}},
		}
	}
	routes := podRoutes([]*corev1.Node{
		at("self", "10.244.0.0/24", "192.0.2.20"),
		at("near", "10.244.1.0/24", "192.0.2.21"),
		at("far", "10.244.2.0/24", "198.51.100.1"),
		at("new", "", "192.0.2.22"),
		at("greedy", "10.244.0.0/14", "192.0.2.23"),
		at("outside", "198.51.100.0/24", "192.0.2.24"),
	}, "self", prefixes("10.244.0.0/16"), own.Addr())
	assert.Equal(t, "{[{10.244.0.0/24 192.0.2.20 192.0.2.20}] "+
		"[{10.244.1.0/24 192.0.2.21 192.0.2.21} {10.244.2.0/24 198.51.100.1 198.51.100.1}]}", fmt.Sprint(routes))
}

func TestPodsAlwaysHaveANameserverThatIsNotLoopback(t *testing.T) {
	state := netcfg.State{Address: own, Nameservers: []netip.Addr{netip.MustParseAddr("127.0.0.1")}}
	assert.Equal(t, []netip.Addr{own.Addr()}, podNameservers(state, false))
	state.Nameservers = append(state.Nameservers, netip.MustParseAddr("192.0.2.1"))
	assert.Equal(t, state.Nameservers[1:], podNameservers(state, false))
}

func TestTheFirewallKeepsEtcdAmongNeighbours(t *testing.T) {
	etcdFrom := func(subnet string) allow.Rule {
		return allow.Rule{Protocol: "tcp", First: 2379, Last: 2380, From: netip.MustParsePrefix(subnet)}
	}
	spec := v1alpha1.MonoKSConfigSpec{ClusterRole: v1alpha1.RoleControlPlane, RemoteControlAddress: ":10280"}
	kubelet := allow.Rule{Protocol: "tcp", First: 10250, Last: 10250, From: own.Masked()}
	releases := allow.Rule{Protocol: "tcp", First: 10284, Last: 10284, From: own.Masked()}
	assert.Equal(t, []allow.Rule{allow.TCP(6443), kubelet, releases, etcdFrom("192.0.2.0/24"), allow.TCP(10280)},
		firewallRules(spec, own))

	spec.APIServerAdvertiseAddress = "198.51.100.10"
	spec.Network.Links = []v1alpha1.LinkSpec{{Addresses: []string{"203.0.113.10/24", "198.51.100.10/24"}}}
	rules := firewallRules(spec, own)
	assert.Len(t, rules, 8)
	assert.Contains(t, rules, etcdFrom("198.51.100.0/24"))
}
