//go:build linux

package node

import (
	"encoding/json"
	"net"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/netcfg/allow"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/supervise"
)

var leased = netcfg.State{Hostname: "Box", Address: netip.MustParsePrefix("192.0.2.20/24")}

func TestAFormedNodeKeepsItsNameAndAddress(t *testing.T) {
	fresh := completeSpec(v1alpha1.MonoKSConfigSpec{}, nil, leased, "")
	assert.Equal(t, []string{"box", "192.0.2.20"}, []string{fresh.NodeName, fresh.APIServerAdvertiseAddress})
	formed := completeSpec(v1alpha1.MonoKSConfigSpec{}, &state.Identity{NodeName: "edge-1", Address: "192.0.2.10"}, leased, "")
	assert.Equal(t, []string{"edge-1", "192.0.2.10"}, []string{formed.NodeName, formed.APIServerAdvertiseAddress})
}

func TestWhatCountsAsAClusterThatExists(t *testing.T) {
	apiServer := httptest.NewTLSServer(nil)
	defer apiServer.Close()
	balancer, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer balancer.Close()
	go func() {
		for conn, err := balancer.Accept(); err == nil; conn, err = balancer.Accept() {
			_ = conn.Close()
		}
	}()
	for endpoint, want := range map[string]bool{apiServer.Listener.Addr().String(): true, balancer.Addr().String(): false, "": false} {
		exists, err := clusterExists(t.Context(), v1alpha1.MonoKSConfigSpec{APIServerEndpoint: endpoint})
		require.NoError(t, err)
		assert.Equal(t, want, exists, endpoint)
	}
}

func TestANodeRefusesAnotherKubernetesThanItsConfigNames(t *testing.T) {
	spec := v1alpha1.MonoKSConfigSpec{KubernetesVersion: "v1.36.3"}
	require.NoError(t, checkVersion(spec, version.MustParse("v1.36.3")))
	assert.ErrorContains(t, checkVersion(spec, version.MustParse("v1.37.2")), "spec.kubernetesVersion")
}

func TestPodsAreRoutedOnlyWithinThePodSubnetAndTheLink(t *testing.T) {
	at := func(name, subnet, address string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{PodCIDR: subnet},
			Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}}}}
	}
	routes, err := podRoutes([]*corev1.Node{
		at("self", "10.244.0.0/24", "192.0.2.20"), at("near", "10.244.1.0/24", "192.0.2.21"), at("far", "10.244.2.0/24", "198.51.100.1"),
		at("new", "", "192.0.2.22"), at("greedy", "10.244.0.0/14", "192.0.2.23"), at("outside", "198.51.100.0/24", "192.0.2.24"),
	}, "self", netip.MustParsePrefix("10.244.0.0/16"), leased.Address)
	assert.Equal(t, []netcfg.PodRoute{{Subnet: netip.MustParsePrefix("10.244.1.0/24"), Node: netip.MustParseAddr("192.0.2.21")}}, routes)
	assert.ErrorContains(t, err, "not in 192.0.2.0/24: far")
}

func TestManifestsWaitUntilNoNodeLacksTheirImagesAndNoControlPlaneIsAhead(t *testing.T) {
	for _, c := range []struct {
		release      string
		controlPlane bool
		want         string
	}{{"v1.36.3", false, "other"}, {"v1.36.3-r1", true, ""}, {"v1.36.3-r2", false, ""}, {"v1.36.3-r2", true, "other"}, {"", false, ""}} {
		other := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "other", Annotations: map[string]string{releaseAnnotation: c.release}}}
		if c.controlPlane {
			other.Labels = map[string]string{kube.LabelControlPlane: ""}
		}
		assert.Equal(t, c.want, manifestsAwait([]*corev1.Node{other}, "self", version.MustParse("v1.36.3-r1")), c)
	}
}

func TestPodsAlwaysHaveANameserverThatIsNotLoopback(t *testing.T) {
	state := leased
	state.Nameservers = []netip.Addr{netip.MustParseAddr("127.0.0.1")}
	assert.Equal(t, []netip.Addr{state.Address.Addr()}, podNameservers(state, false))
	state.Nameservers = append(state.Nameservers, netip.MustParseAddr("192.0.2.1"))
	assert.Equal(t, state.Nameservers[1:], podNameservers(state, false))
}

func TestReadyFromAnEarlierBootDoesNotCount(t *testing.T) {
	var node corev1.Node
	node.Status.NodeInfo.BootID = "earlier"
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	assert.ErrorContains(t, readyInBoot(&node, "this"), "has not reported in this boot")
	require.NoError(t, readyInBoot(&node, "earlier"))
	node.Status.Conditions[0].Status, node.Status.Conditions[0].Message = corev1.ConditionFalse, "no CNI"
	assert.ErrorContains(t, readyInBoot(&node, "earlier"), "no CNI")
}

func TestOnlyTheConfigsOwnLabelsAreTakenOff(t *testing.T) {
	node := metav1.ObjectMeta{
		Labels:      map[string]string{"dropped": "1", "kept": "1", "theirs": "1"},
		Annotations: map[string]string{ownLabels: "dropped,kept", ownAnnotations: ""},
	}
	assert.True(t, patchMetadata(node, map[string]string{"dropped": "1", "kept": "1"}, nil).Empty())
	patch, err := json.Marshal(patchMetadata(node, map[string]string{"kept": "1", "added": ""}, map[string]string{"rack": "2"}))
	require.NoError(t, err)
	assert.JSONEq(t, `{"labels": {"dropped": null, "added": ""},
		"annotations": {"rack": "2", "monok8s.io/config-labels": "added,kept", "monok8s.io/config-annotations": "rack"}}`, string(patch))
}

func TestPhaseSumsUpStepsAndServices(t *testing.T) {
	report := status.Report{Steps: []status.Step{{State: status.Done}, {Name: "Link", State: status.Running, Error: "no carrier"}}}
	assert.Equal(t, status.Booting, sumUp(report).Phase)
	report.Steps[1].State = status.Retrying
	assert.Equal(t, []string{"Link: no carrier"}, sumUp(report).Problems)
	report.Steps[1].State = status.Done
	assert.Equal(t, status.Ready, sumUp(report).Phase)
	report.Services = []supervise.State{{Name: "kubelet", LastExit: "exit status 1"}}
	assert.Equal(t, status.Degraded, sumUp(report).Phase)
}

func TestTheMirrorGivesTheOldVersionDuringATrial(t *testing.T) {
	report := status.Report{Version: "v1.36.3-r1", Slot: "B", SlotA: "v1.36.3", SlotB: "v1.36.3-r1", Trial: true}
	assert.Equal(t, "v1.36.3", committedVersion(report))
	report.Trial = false
	assert.Equal(t, "v1.36.3-r1", committedVersion(report))
}

func TestAChangeRunsOnlyItsOwnStepsAgain(t *testing.T) {
	steps := (&node{release: image.Manifest{Kubernetes: new(image.Kubernetes)}, runtime: cri.Runtime{Step: "StartCRIO"}}).plan()
	for field, want := range map[string]string{
		"spec.nodeLabels": "", "spec.network.routes": stepLinks, "spec.network.httpProxy": "StartCRIO", "spec.kubeletPatch": "StartKubelet",
		"spec.metricsAddress": "ConfigureFirewall ServeMetrics", "spec.bootstrapToken": "spec.bootstrapToken",
	} {
		again, restart := effects(steps, []string{field})
		assert.Equal(t, want, strings.Join(append(again, restart...), " "), field)
	}
	names := atOnce + " " + ofKubernetes
	for _, s := range steps {
		names += " " + s.follows
	}
	for name := range strings.FieldsSeq(names) {
		assert.Contains(t, config.Starter, "#"+name+":")
	}
}

func TestTheFirewallKeepsEtcdAmongNeighbours(t *testing.T) {
	spec := v1alpha1.MonoKSConfigSpec{ClusterRole: v1alpha1.RoleControlPlane, RemoteControlAddress: ":10280"}
	near := netip.MustParsePrefix("192.0.2.0/24")
	assert.Equal(t, []allow.Rule{
		allow.TCP(6443), {Protocol: "tcp", First: 10250, Last: 10250, From: near}, {Protocol: "tcp", First: 2379, Last: 2380, From: near}, allow.TCP(10280),
	}, admitted(spec, netip.MustParsePrefix("192.0.2.10/24")))

	spec.APIServerAdvertiseAddress, spec.Network.Links = "198.51.100.10", []v1alpha1.LinkSpec{{Addresses: []string{"203.0.113.10/24", "198.51.100.10/24"}}}
	rules := admitted(spec, netip.MustParsePrefix("192.0.2.10/24"))
	assert.Len(t, rules, 6)
	assert.Contains(t, rules, allow.Rule{Protocol: "tcp", First: 2379, Last: 2380, From: netip.MustParsePrefix("198.51.100.0/24")})
}
