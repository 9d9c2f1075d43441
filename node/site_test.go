//go:build linux

package node

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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

func TestNoClusterFormsInTheSitesOwnSubnet(t *testing.T) {
	story(t, func(t *testing.T) {
		b := install(t, nodetest.Options{Address: "10.96.0.50/24"})
		b.switchOn()
		time.Sleep(10 * time.Minute)
		require.Len(t, b.status().Problems, 1)
		assert.Contains(t, b.status().Problems[0], "overlaps spec.serviceSubnet, 10.96.0.0/12; give")
		assert.Empty(t, b.Take("start kubelet"))

		b.Apply("serviceSubnet: 172.30.0.0/16")
		b.awaitReady()
	})
}

func TestAFormedClusterGoesOnInASubnetThatOverlapsItsOwn(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.Network.Lease("10.100.0.50/24")
		b.await("the move", func() bool { return b.agents.Load() == 2 && b.status().Booted() })
		b.awaitProblem("move the site to another subnet")
	})
}

func TestTheClustersDNSFollowsTheNameservers(t *testing.T) {
	story(t, func(t *testing.T) {
		b := install(t, nodetest.Options{})
		lease := func(first, second string) {
			b.Network.Change(func(s *netcfg.State) {
				s.Nameservers = []netip.Addr{netip.MustParseAddr(first), netip.MustParseAddr(second)}
			})
			time.Sleep(20 * time.Second)
		}
		lease("192.0.2.53", "192.0.2.54")
		b.switchOn()
		b.awaitReady()
		lease("192.0.2.54", "192.0.2.53")
		assert.Empty(t, b.Take("stop DNS"), "only the order has changed")

		lease("192.0.2.54", "192.0.2.55")
		assert.Len(t, b.Take("stop DNS"), 1)
		require.Len(t, b.status().Actions, 1)
		assert.Contains(t, b.status().Actions[0].Message, "192.0.2.55")

		b.Fail("stop DNS", errors.New("the runtime is busy"))
		lease("192.0.2.56", "192.0.2.57")
		b.awaitProblem("new nameservers: the runtime is busy")
		b.Fail("stop DNS", nil)
		b.awaitReady()
		assert.Len(t, b.status().Actions, 2)
	})
}

func TestPodsGetADiskThatComesLateOrComesBack(t *testing.T) {
	story(t, func(t *testing.T) {
		b := install(t, nodetest.Options{Spec: "disks: [{device: /dev/sdb, mountPoint: /mnt/video}]"})
		unplug := func(cause error) {
			b.Fail("prepare", cause)
			b.Fail("find the disk", cause)
		}
		plugIn := func() {
			b.Take()
			unplug(nil)
			b.awaitReady()
			time.Sleep(time.Minute)
			assert.Equal(t, []string{"mount /dev/sdb on /mnt/video", "stop containers using /mnt/video"},
				b.Take("mount /dev", "stop containers"))
		}
		unplug(errors.New("no such disk"))
		b.switchOn()
		b.awaitSaid("ok    WaitForNodeReady")
		plugIn()

		unplug(errors.New("no such disk"))
		b.awaitProblem("mounting /mnt/video: no such disk")
		assert.Equal(t, []string{"unmount /mnt/video", "mount tmpfs on /mnt/video"}, b.Take("mount", "unmount"))
		plugIn()
		assert.Len(t, b.actions(), 2)

		b.Apply("disks: [{device: /dev/disk/by-label/video, mountPoint: /mnt/video}]")
		time.Sleep(time.Minute)
		assert.Len(t, b.Take("stop containers"), 1, "the config names another disk")
	})
}
