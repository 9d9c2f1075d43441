//go:build linux

package identity_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config/field"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/identity"
	"monok8s.io/monok8s/node/network"
	"monok8s.io/monok8s/node/nodetest"
)

func newIdentity(t *testing.T, m *nodetest.Machine, h *host.Host) *identity.Identity {
	id := &identity.Identity{Host: h, RerunFirewall: func() {}}
	management := &network.Management{Host: h, Kernel: m.Network, Cluster: id, Moved: func() {}}
	id.Network = management
	require.NoError(t, management.Configure(t.Context()))
	return id
}

func TestANewNodeTakesItsNameAndAddressFromItsLease(t *testing.T) {
	m := nodetest.Install(t, nodetest.Options{Hostname: "Edge-7", Address: "192.0.2.20/24"})
	id := newIdentity(t, m, m.Host())
	require.NoError(t, id.Settle(t.Context()))
	assert.Equal(t, "edge-7", id.Spec().NodeName)
	assert.Equal(t, "192.0.2.20", id.Spec().APIServerAdvertiseAddress)
}

func TestAFormedNodeKeepsItsNameAndAddress(t *testing.T) {
	spec := identity.Complete(v1alpha1.MonoKSConfigSpec{}, &state.Identity{NodeName: "edge-1", Address: "192.0.2.10"}, "")
	assert.Equal(t, []string{"edge-1", "192.0.2.10"}, []string{spec.NodeName, spec.APIServerAdvertiseAddress})
}

// slowNetwork runs a function in the middle of Settle.
type slowNetwork struct {
	identity.Network
	meanwhile func()
}

func (n slowNetwork) HasAddress(address string) (bool, error) {
	n.meanwhile()
	return n.Network.HasAddress(address)
}

func TestAConfigThatChangesWhileTheIdentityIsSettledIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := nodetest.Install(t, nodetest.Options{})
		h := m.Host()
		loader := &host.ConfigLoader{
			Host: h, NeedsRestart: func(field.Path) bool { return false }, Changed: func([]field.Path) {},
		}
		loader.Follow()
		id := newIdentity(t, m, h)
		id.Network = slowNetwork{id.Network, func() {
			m.Apply("nodeLabels: {site: north}")
			time.Sleep(5 * time.Second)
		}}
		require.NoError(t, id.Settle(t.Context()))
		assert.Equal(t, "north", id.Spec().NodeLabels["site"])
		assert.Equal(t, "192.0.2.10", id.Spec().APIServerAdvertiseAddress)
	})
}
