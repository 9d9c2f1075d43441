//go:build linux

package trial

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/upgrade/share"
)

func TestNeighboursAreTheOtherNodesOfTheSubnetWithControlPlanesFirst(t *testing.T) {
	node := func(name, address string) *corev1.Node {
		n := &corev1.Node{}
		n.Name, n.Status.Addresses = name, []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}}
		return n
	}
	controlPlane := node("z", "192.0.2.5")
	controlPlane.Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""}
	nodes := []*corev1.Node{
		node("b", "192.0.2.2"), node("own", "192.0.2.10"), node("far", "198.51.100.1"), controlPlane, node("new", ""),
		node("a", "192.0.2.1"),
	}
	assert.Equal(t, []share.Neighbour{
		{Name: "z", Address: "192.0.2.5:10284"}, {Name: "a", Address: "192.0.2.1:10284"}, {Name: "b", Address: "192.0.2.2:10284"},
	}, neighboursAmong(nodes, "own", netip.MustParsePrefix("192.0.2.10/24")))
}
