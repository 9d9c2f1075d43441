//go:build linux

package node

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/nodetest"
)

func TestALoneNodeRenewsItsLeasesRarelyAndFreesThemAtABoot(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		assert.Contains(t, b.manifest(state.SchedulerPod), "--leader-elect-retry-period=5s")
		assert.Contains(t, b.manifest(state.EtcdPod), "--backend-batch-interval=30s")
		assert.NotContains(t, newSite(t).controlPlane(1).manifest(state.SchedulerPod), "leader-elect")
		holder := func() *string {
			lease, err := b.Cluster.API.Client().Leases("kube-system").Get(t.Context(), state.SchedulerPod, metav1.GetOptions{})
			require.NoError(t, err)
			return lease.Spec.HolderIdentity
		}
		b.Cluster.API.Put(&coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: state.SchedulerPod},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("box_1"), RenewTime: new(metav1.NowMicro())},
		})
		agents := b.agents.Load()
		require.NoError(t, b.tryPatch("bootstrapToken: "+token))
		b.await("a new agent", func() bool { return b.agents.Load() > agents })
		b.awaitReady()
		require.NotNil(t, holder(), "that scheduler still runs")

		b.cutPower()
		time.Sleep(time.Second)
		b.switchOn()
		b.awaitReady()
		assert.Nil(t, holder())
	})
}
