package balancer

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/addons/balancer/pool"
	"monok8s.io/monok8s/internal/testkit/fakeapi"
)

// site is a cluster of two nodes on a fake API.
type site struct {
	t         *testing.T
	api       *fakeapi.Server
	nodes     []*corev1.Node
	endpoints []*discoveryv1.EndpointSlice
	pool      pool.Pool
}

var subnets = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("2001:db8::/64")}

func tcp(number int32) Port { return Port{corev1.ProtocolTCP, number} }

func newSite(t *testing.T, entries ...string) *site {
	s := &site{t: t, api: fakeapi.New()}
	var err error
	s.pool, err = pool.Parse(entries...)
	require.NoError(t, err)
	for i, name := range []string{"a", "b"} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprint("192.0.2.", 11+i)}}
		s.nodes = append(s.nodes, node)
		s.report(i, nil)
	}
	return s
}

func (s *site) report(node int, listening []Port, pods ...*corev1.Pod) {
	s.nodes[node].Annotations = map[string]string{NodeAnnotation: NewReport(subnets, []Port{tcp(6443)}, listening, pods).Text()}
}

// put creates or changes a Service, and keeps its status.
func (s *site) put(name string, port int32, changes ...func(*corev1.Service)) {
	service, err := s.api.Client().Services("shop").Get(s.t.Context(), name, metav1.GetOptions{})
	if err != nil {
		service = &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
	}
	service.Spec = corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
		Ports: []corev1.ServicePort{{Protocol: corev1.ProtocolTCP, Port: port}},
	}
	for _, change := range changes {
		change(service)
	}
	s.api.Put(service)
}

func (s *site) addEndpoint(service, node, address string, port int32) {
	s.endpoints = append(s.endpoints, &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Labels: map[string]string{discoveryv1.LabelServiceName: service}},
		Ports:      []discoveryv1.EndpointPort{{Protocol: new(corev1.ProtocolTCP), Port: &port}},
		Endpoints: []discoveryv1.Endpoint{
			{Addresses: []string{address}, NodeName: &node, TargetRef: &corev1.ObjectReference{Namespace: "shop", Name: service}},
		},
	})
}

func (s *site) cluster() Cluster {
	listed, err := Controller{Client: s.api.Client()}.ReadCluster(s.t.Context())
	require.NoError(s.t, err)
	return NewCluster(s.nodes, listed.Services, s.endpoints, s.pool)
}

// sync returns each Service's addresses, or why it has none. It checks that a second round writes nothing.
func (s *site) sync() map[string]string {
	controller := Controller{Client: s.api.Client(), Reserved: []netip.Addr{netip.MustParseAddr("192.0.2.50")}}
	for range 2 {
		s.api.Writes()
		_, err := controller.Sync(s.t.Context(), s.cluster())
		require.NoError(s.t, err)
	}
	assert.Empty(s.t, s.api.Writes())
	all := map[string]string{}
	for _, service := range s.cluster().Services {
		all[service.Name] = fmt.Sprint(addressesOf(service))
		if c := meta.FindStatusCondition(service.Status.Conditions, Condition); c != nil && c.Status == metav1.ConditionFalse {
			all[service.Name] = c.Message
		}
	}
	return all
}

const bothNodes = "[192.0.2.11 192.0.2.12]"

func TestServicesShareTheNodesAddressesByPort(t *testing.T) {
	s := newSite(t)
	s.put("web", 80)
	s.put("api", 6443)
	s.put("older", 81)
	assert.Equal(t, map[string]string{
		"web": bothNodes, "older": bothNodes, "api": "TCP port 6443 is taken on a by the node itself",
	}, s.sync())

	s.put("older", 80)
	assert.Equal(t, "TCP port 80 is taken by the Service shop/web", s.sync()["older"], "an edit takes nothing from another")
	events, err := s.api.Client().Events("shop").List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Len(t, events.Items, 2)

	require.NoError(t, s.api.Client().Services("shop").Delete(t.Context(), "web", metav1.DeleteOptions{}))
	assert.Equal(t, bothNodes, s.sync()["older"])
}

func TestANodeIsLeftOutWhileItCanNotServe(t *testing.T) {
	proxy := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
	proxy.Spec.Containers = []corev1.Container{{Ports: []corev1.ContainerPort{{Protocol: corev1.ProtocolTCP, HostPort: 80}}}}
	local := func(s *corev1.Service) { s.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal }
	down := []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	excluded := map[string]string{corev1.LabelNodeExcludeBalancers: ""}
	const onlyB = "[192.0.2.12]"
	for name, c := range map[string]struct {
		change func(*site)
		want   string
	}{
		"a program listens":   {func(s *site) { s.report(0, []Port{tcp(80)}) }, onlyB},
		"a pod has the port":  {func(s *site) { s.report(0, nil, proxy) }, onlyB},
		"that pod is its own": {func(s *site) { s.report(0, nil, proxy); s.addEndpoint("web", "a", "10.244.0.2", 80) }, bothNodes},
		"its own pod listens": {func(s *site) {
			s.report(0, []Port{tcp(80)})
			s.addEndpoint("web", "a", "192.0.2.11", 80)
		}, bothNodes},
		"an older release":     {func(s *site) { s.nodes[0].Annotations = nil }, onlyB},
		"it is excluded":       {func(s *site) { s.nodes[0].Labels = excluded }, onlyB},
		"it is down":           {func(s *site) { s.nodes[0].Status.Conditions = down }, onlyB},
		"all are down":         {func(s *site) { s.nodes[0].Status.Conditions, s.nodes[1].Status.Conditions = down, down }, bothNodes},
		"it has no local pod":  {func(s *site) { s.put("web", 80, local); s.addEndpoint("web", "b", "10.244.1.2", 80) }, onlyB},
		"none has a local pod": {func(s *site) { s.put("web", 80, local) }, bothNodes},
	} {
		s := newSite(t)
		s.put("web", 80)
		c.change(s)
		assert.Equal(t, c.want, s.sync()["web"], name)
	}
}

func TestEachServiceKeepsItsOwnAddressOfThePool(t *testing.T) {
	s := newSite(t, "192.0.2.12", "192.0.2.50-192.0.2.52", "2001:db8::50")
	asks := func(s *corev1.Service) { s.Spec.LoadBalancerIP = "192.0.2.51" }
	s.put("a", 80, func(s *corev1.Service) { s.Spec.IPFamilies = append(s.Spec.IPFamilies, corev1.IPv6Protocol) })
	s.put("b", 80, asks)
	s.put("c", 80)
	assert.Equal(t, map[string]string{
		"a": "[192.0.2.52 2001:db8::50]", "b": "[192.0.2.51]",
		"c": "spec.addons.loadBalancerPool has no free address; 3 are in use, of at most 256",
	}, s.sync())

	s.put("a", 80, asks)
	got := s.sync()
	assert.Contains(t, got["a"], `"192.0.2.51" is not a free address`)
	assert.Equal(t, []string{"[192.0.2.51]", "[192.0.2.52]"}, []string{got["b"], got["c"]})

	s.pool, _ = pool.Parse("198.51.100.7")
	assert.Equal(t, "[198.51.100.7]", s.sync()["c"])
	assert.Equal(t, []string{"the address 198.51.100.7 of the Service shop/c is in no node's subnet"},
		s.cluster().unreachable())
}

func TestItStandsAsideForTheUsersOwnLoadBalancer(t *testing.T) {
	s := newSite(t)
	s.put("ours", 80)
	s.put("taken", 81)
	s.sync()
	s.put("taken", 81, func(s *corev1.Service) {
		s.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "192.0.2.99"}}
		s.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kube-vip", Subresource: "status"}}
		require.NoError(t, json.Unmarshal([]byte(`{"fieldsV1": {"f:status": {"f:loadBalancer": {"f:ingress": {}}}}}`),
			&s.ManagedFields[0]))
	})
	s.put("new", 82)
	s.put("named", 83, func(s *corev1.Service) { s.Spec.LoadBalancerClass = new(Class) })
	s.put("theirs", 84, func(s *corev1.Service) { s.Spec.LoadBalancerClass = new("example.com/lb") })
	want := map[string]string{"ours": bothNodes, "taken": "[192.0.2.99]", "new": "[]", "named": bothNodes, "theirs": "[]"}
	assert.Equal(t, want, s.sync())

	require.NoError(t, Controller{Client: s.api.Client()}.ReleaseAll(t.Context()))
	for _, service := range s.cluster().Services {
		assert.Empty(t, service.Status.Conditions)
		assert.Equal(t, service.Name == "taken", addressesOf(service) != nil, service.Name)
	}
}

func TestTheFirewallOpensOnlyForPodsOnTheHostNetwork(t *testing.T) {
	s := newSite(t)
	s.put("web", 80, func(s *corev1.Service) { s.Spec.LoadBalancerSourceRanges = []string{" 198.51.100.0/24"} })
	s.addEndpoint("web", "a", "192.0.2.11", 8080)
	s.addEndpoint("web", "b", "10.244.1.2", 8080)
	s.sync()
	assert.Equal(t, "[{tcp 8080 8080 198.51.100.0/24} {tcp 8080 8080 192.0.2.11/32} {tcp 8080 8080 192.0.2.12/32}]",
		fmt.Sprint(s.cluster().PlanFor("a", subnets).Firewall))
	assert.Empty(t, s.cluster().PlanFor("b", subnets).Firewall)
}

func TestPeersShareTheManagementSubnetWhateverAddressTheClusterUses(t *testing.T) {
	s := newSite(t, "192.0.2.50")
	s.nodes[1].Status.Addresses[0].Address = "198.51.100.12"
	assert.Equal(t, "[198.51.100.12]", fmt.Sprint(s.cluster().PlanFor("a", subnets).Peers))
	s.nodes[1].Annotations[NodeAnnotation] = Report{Subnets: []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")}}.Text()
	assert.Empty(t, s.cluster().PlanFor("a", subnets).Peers)
}
