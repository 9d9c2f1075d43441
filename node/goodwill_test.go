//go:build linux

package node

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"monok8s.io/monok8s/node/nodetest"
	"monok8s.io/monok8s/upgrade"
)

func TestANodeBootsAndUpgradesWithoutTheAdminsBinding(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.Cluster.UnbindAdmins()
		b.upgradeTo(nodetest.Release(nextMinor, nodetest.EtcdVersion))
		b.awaitUpgrade(upgrade.Committed)
		b.awaitReady()
		assert.Equal(t, nextMinor, b.controlPlaneVersion())
	})
}
