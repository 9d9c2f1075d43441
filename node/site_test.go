//go:build linux

package node

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/node/nodetest"
)

func TestANarrowPathIsNamedUntilTheLeaseHasItsMTU(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.Network.Change(func(s *netcfg.State) { s.Gateway = netip.MustParseAddr("192.0.2.1") })
		b.Network.DropPacketsOver(1400)
		b.awaitProblem("packets of 1400 bytes reach 192.0.2.1")

		b.Take()
		b.Network.Change(func(s *netcfg.State) { s.MTU = 1400 })
		b.awaitReady()
		assert.Equal(t, []string{"pod network 10.244.0.0/24 mtu 1400"}, b.Take("pod network"))
	})
}

func TestALeasedMTUThatTheLinkRefusesHoldsUpNoBoot(t *testing.T) {
	story(t, func(t *testing.T) {
		b := install(t, nodetest.Options{})
		b.Network.Change(func(s *netcfg.State) { s.MTU = 9216 })
		b.switchOn()
		b.awaitSaid("is Ready")
		b.awaitProblem("the MTU of the DHCP lease is not used")
	})
}
