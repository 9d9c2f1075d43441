//go:build linux

package network_test

import (
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/network"
	"monok8s.io/monok8s/node/nodetest"
)

// linkUp returns a configured management link, and a channel that gets a value each time that it moves.
func linkUp(t *testing.T, m *nodetest.Machine, h *host.Host) (*network.Management, chan struct{}) {
	moves := make(chan struct{}, 10)
	management := &network.Management{Host: h, Kernel: m.Network, Cluster: h, Moved: func() { moves <- struct{}{} }}
	require.NoError(t, management.Configure(t.Context()))
	synctest.Wait()
	return management, moves
}

func TestAFailureToFollowALeaseIsAProblemAndIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := nodetest.Install(t, nodetest.Options{})
		h := m.Host()
		_, moves := linkUp(t, m, h)

		m.Fail("route services", errors.New("no buffer space"))
		m.Network.Change(func(s *netcfg.State) { s.Nameservers = []netip.Addr{netip.MustParseAddr("192.0.2.53")} })
		synctest.Wait()
		assert.Equal(t, []string{"following a change of the network: no buffer space"}, h.Health.Problems())

		m.Fail("route services", nil)
		time.Sleep(time.Minute)
		assert.Empty(t, h.Health.Problems())
		assert.Contains(t, m.ReadFile(kubeadm.ResolvConf), "nameserver 192.0.2.53")
		assert.Empty(t, moves, "the address is the same")
	})
}

func TestALostCableOrLeaseIsAProblemAndNoMove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := nodetest.Install(t, nodetest.Options{})
		management, moves := linkUp(t, m, m.Host())
		assert.Empty(t, management.Problems())

		m.Network.Change(func(s *netcfg.State) { s.NoCarrier = true })
		assert.Equal(t, []string{"eth0 has no carrier; check its cable"}, management.Problems())
		m.Network.Change(func(s *netcfg.State) { s.NoCarrier, s.Address = false, netip.Prefix{} })
		assert.Equal(t, []string{"eth0 has lost its DHCP lease"}, management.Problems())
		assert.Empty(t, moves)

		m.Network.Lease("192.0.2.20/24")
		assert.Len(t, moves, 1)
		assert.Equal(t, "192.0.2.20/24", management.Status().Address)
	})
}

func TestUnderAnotherInitTheLinkIsOnlyWatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := nodetest.Install(t, nodetest.Options{})
		management, moves := linkUp(t, m, m.HostedHost(""))
		m.Network.Lease("192.0.2.20/24")
		time.Sleep(time.Minute)
		assert.Len(t, moves, 1)
		assert.Equal(t, "192.0.2.20/24", management.Status().Address)
		assert.Empty(t, m.Take("link up"))
	})
}

func TestARouteThatCanNotBeRestoredIsAProblem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := nodetest.Install(t, nodetest.Options{Spec: "network: {routes: [{to: 198.51.100.0/24, via: 192.0.2.1}]}"})
		h := m.Host()
		management, _ := linkUp(t, m, h)
		links := network.Links{Host: h, Kernel: m.Network, Cluster: h, Management: management}
		require.NoError(t, links.Configure(t.Context()))
		assert.Contains(t, m.Take("links")[0], "198.51.100.0/24")

		m.Fail("links", errors.New("unreachable"))
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"links and routes: unreachable"}, h.Health.Problems())
	})
}
