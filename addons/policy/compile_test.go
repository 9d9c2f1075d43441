//go:build linux

package policy

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"monok8s.io/monok8s/internal/nft"
	"monok8s.io/monok8s/internal/testkit/isolate"
	"monok8s.io/monok8s/netcfg"
)

// router is the kernel of a node, between two TUN links: the pods' bridge, and the way to everything else.
type router struct {
	bridge, outside int
	sent            uint16
}

var localSubnets = []netip.Prefix{netip.MustParsePrefix("10.244.0.0/24"), netip.MustParsePrefix("fd00::/64")}

func newRouter(t *testing.T) *router {
	for _, name := range []string{"ipv4/ip_forward", "ipv6/conf/all/forwarding"} {
		require.NoError(t, os.WriteFile("/proc/sys/net/"+name, []byte("1"), 0))
	}
	open := func(name string, subnets ...netip.Prefix) int {
		link := &netlink.Tuntap{
			LinkAttrs: netlink.LinkAttrs{Name: name}, Mode: netlink.TUNTAP_MODE_TUN, Flags: netlink.TUNTAP_NO_PI, Queues: 1,
		}
		require.NoError(t, netlink.LinkAdd(link))
		require.NoError(t, netlink.LinkSetUp(link))
		for _, subnet := range subnets {
			_, to, err := net.ParseCIDR(subnet.String())
			require.NoError(t, cmp.Or(err, netlink.RouteAdd(&netlink.Route{LinkIndex: link.Index, Dst: to})))
		}
		t.Cleanup(func() { link.Fds[0].Close() })
		fd := int(link.Fds[0].Fd())
		require.NoError(t, unix.SetNonblock(fd, true))
		return fd
	}
	return &router{
		bridge:  open(netcfg.PodBridge, localSubnets...),
		outside: open("eth0", netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")),
	}
}

func (r *router) linkOf(address netip.Addr) int {
	if slices.ContainsFunc(localSubnets, func(subnet netip.Prefix) bool { return subnet.Contains(address) }) {
		return r.bridge
	}
	return r.outside
}

// send gives the kernel a packet, and returns the bytes after its IP header. A write to a TUN link returns once the
// kernel has dealt with the packet.
func (r *router) send(t require.TestingT, c connection) (transport []byte) {
	r.sent++
	transport = binary.BigEndian.AppendUint16(nil, 1024+r.sent%60000)
	transport = append(binary.BigEndian.AppendUint16(transport, uint16(c.port)), 0, 20, 0, 0, 0, 0, 0, 0, 5<<4, 2, 0, 0,
		0, 0, 0, 0)
	protocol := byte(protocolNumbers[c.protocol])
	header := slices.Concat([]byte{6 << 4, 0, 0, 0, 0, 20, protocol, 64}, c.from.AsSlice(), c.to.AsSlice())
	if c.from.Is4() {
		header = slices.Concat([]byte{4<<4 | 5, 0, 0, 40, 0, 0, 0, 0, 64, protocol, 0, 0}, c.from.AsSlice(), c.to.AsSlice())
		sum := 0
		for word := range slices.Chunk(header, 2) {
			sum += int(binary.BigEndian.Uint16(word))
		}
		binary.BigEndian.PutUint16(header[10:], ^uint16(sum%0xffff))
	}
	_, err := unix.Write(r.linkOf(c.from), append(header, transport...))
	require.NoError(t, err)
	return transport
}

func (r *router) forwards(t require.TestingT, c connection) (forwarded bool) {
	transport, packet := r.send(t, c), make([]byte, 1500)
	for {
		n, err := unix.Read(r.linkOf(c.to), packet)
		if err != nil {
			return forwarded
		}
		forwarded = forwarded || n <= 60 && bytes.HasSuffix(packet[:n], transport) // A longer one is an ICMP redirect.
	}
}

// A failure prints the seed, and -rapid.seed repeats it.
func TestTheKernelDecidesAsTheSpecificationDoes(t *testing.T) {
	if !isolate.Test(t) {
		return
	}
	r, ctx, verdicts := newRouter(t), t.Context(), map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		world := drawWorld(t)
		rules := Compile(world)
		require.NoError(t, nft.Replace(ctx, Table, rules), rules)
		addresses := []netip.Addr{addr("198.51.100.9"), addr("2001:db8::9")}
		for _, pod := range world.Pods {
			addresses = append(addresses, pod.Addresses...)
		}
		for _, from := range addresses {
			for _, to := range addresses {
				if from.Is4() != to.Is4() || r.linkOf(from) == r.outside && r.linkOf(to) == r.outside {
					continue
				}
				for protocol := range protocolNumbers {
					for port := int32(80); port <= 83; port++ {
						c := connection{from, to, protocol, port}
						want := world.allows(c)
						if verdicts[want]++; r.forwards(t, c) != want {
							t.Fatalf("the specification says %t for %v, and the rules are:\n%s", want, c, rules)
						}
					}
				}
			}
		}
	})
	assert.Greater(t, min(verdicts[true], verdicts[false]), (verdicts[true]+verdicts[false])/20, "both verdicts must be common")
}

func TestEgressAlsoGuardsTheNodesOwnPorts(t *testing.T) {
	if !isolate.Test(t) {
		return
	}
	r, node := newRouter(t), addr("10.244.0.1")
	bridge, err := netlink.LinkByName(netcfg.PodBridge)
	require.NoError(t, err)
	require.NoError(t, netlink.AddrAdd(bridge, &netlink.Addr{IPNet: netlink.NewIPNet(node.AsSlice())}))
	server, err := net.ListenUDP("udp4", &net.UDPAddr{Port: 53})
	require.NoError(t, err)
	defer server.Close()
	locked, open := addr("10.244.0.2"), addr("10.244.0.3")
	require.NoError(t, nft.Replace(t.Context(), Table, Compile(World{
		Pods:     []Pod{{Namespace: "x", Addresses: []netip.Addr{locked}, Local: true}},
		Policies: []*networkingv1.NetworkPolicy{denyAll("x")},
	})))
	r.send(t, connection{locked, node, corev1.ProtocolUDP, 53})
	r.send(t, connection{open, node, corev1.ProtocolUDP, 53})
	_, first, err := server.ReadFromUDPAddrPort(make([]byte, 100))
	require.NoError(t, err)
	assert.Equal(t, open, first.Addr())

	require.NoError(t, nft.Replace(t.Context(), Table, ""))
	r.send(t, connection{locked, node, corev1.ProtocolUDP, 53})
	_, next, err := server.ReadFromUDPAddrPort(make([]byte, 100))
	require.NoError(t, err)
	assert.Equal(t, locked, next.Addr())
}

func denyAll(namespace string) *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "deny-all"},
		Spec:       networkingv1.NetworkPolicySpec{PolicyTypes: []networkingv1.PolicyType{"Ingress", "Egress"}},
	}
}

func TestABlockThatCanNotBeReadAllowsNothing(t *testing.T) {
	for block, want := range map[*networkingv1.IPBlock]string{
		{CIDR: "010.001.0.9/16"}:                               "ip saddr 10.1.0.0/16",
		{CIDR: "10.0.0.0/8", Except: []string{"fd00::/8"}}:     "ip saddr 10.0.0.0/8",
		{CIDR: "10.0.0.0/8", Except: []string{"10.1; accept"}}: "",
		{CIDR: "0.0.0.0/0 accept"}:                             "",
	} {
		match, valid := matchBlock(block, "saddr")
		assert.Equal(t, want, match)
		assert.Equal(t, want != "", valid)
	}
}
