package kubeadm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/kubeadm/state"
)

func TestControlPlanesJoinEtcd(t *testing.T) {
	story(t, func(t *testing.T) {
		a, b, c := three(t)
		assert.Equal(t, []string{"node-1", "node-2", "node-3"}, a.network.EtcdMembers())
		assert.True(t, kube.IsControlPlane(c.object()))
		assert.Equal(t, []string{"192.0.2.1", "192.0.2.2"}, c.Root.Journal().Peers())

		a.PowerOff()
		b.SetEtcdData("monday")
		c.Calls()
		assert.Equal(t, "monday", c.booted().EtcdData())
		assert.Empty(t, c.Calls())
	})
}

func TestAFailedJoinOfEtcdLeavesTheQuorumAndCanBeRepeated(t *testing.T) {
	story(t, func(t *testing.T) {
		a := first(t)
		b := a.invite(2, v1alpha1.RoleControlPlane)
		for _, call := range []string{
			"etcd MemberList", "etcd MemberAdd", "phase etcd local", "etcd MemberRemove", "etcd MemberPromote",
		} {
			b.FailOn(call, errInjected)
			require.ErrorContains(t, b.boot(), errInjected.Error(), call)
			b.FailOn(call, nil)
			b.PowerOff()
			require.NoError(t, a.Healthy(), call)
		}
		assert.Equal(t, []string{"node-1", "node-2 (learner)"}, a.network.EtcdMembers())
		b.booted().requireRuns(oldRelease, oldRelease)
		assert.Equal(t, []string{"node-1", "node-2"}, a.network.EtcdMembers())
	})
}

func TestALearnerThatNeverStartedIsReplaced(t *testing.T) {
	story(t, func(t *testing.T) {
		a := first(t)
		b := a.invite(2, v1alpha1.RoleControlPlane)
		fix := a.network.BreakImage(oldRelease.Images.Etcd)
		require.ErrorIs(t, b.boot(), etcd.ErrNotRunning)
		b.PowerOff()
		fix()
		b.booted()
		assert.Equal(t, []string{"node-1", "node-2"}, a.network.EtcdMembers())
	})
}

func TestALearnerThatWasRemovedStartsAfresh(t *testing.T) {
	story(t, func(t *testing.T) {
		a := first(t)
		b := a.invite(2, v1alpha1.RoleControlPlane)
		b.FailOn("etcd MemberPromote", errInjected)
		require.Error(t, b.boot())
		b.FailOn("etcd MemberPromote", nil)
		require.NoError(t, a.cluster().Etcd().Remove(t.Context(), "node-2"))

		require.ErrorIs(t, b.boot(), etcd.ErrNoMember)
		b.booted()
		assert.Equal(t, []string{"node-1", "node-2"}, a.network.EtcdMembers())
	})
}

func TestAJoinWaitsForAnotherLearner(t *testing.T) {
	story(t, func(t *testing.T) {
		a := first(t)
		b := a.invite(2, v1alpha1.RoleControlPlane)
		b.FailOn("etcd MemberPromote", errInjected)
		require.Error(t, b.boot())
		assert.ErrorContains(t, a.invite(3, v1alpha1.RoleControlPlane).boot(), "node-2 is joining first")
	})
}

func TestAMemberThatIsDownBlocksAJoinUntilItIsRemoved(t *testing.T) {
	story(t, func(t *testing.T) {
		a, _, c := three(t)
		c.PowerOff()
		d := a.invite(4, v1alpha1.RoleControlPlane)
		require.ErrorContains(t, d.boot(), "its member node-3 is down; bring it back, or run: ctl node remove node-3")

		member := a.cluster().Etcd()
		require.ErrorContains(t, member.Remove(t.Context(), "node-1"), "doesn't remove itself")
		require.NoError(t, member.Remove(t.Context(), "node-3"))
		d.booted()
		assert.Equal(t, []string{"node-1", "node-2", "node-4"}, a.network.EtcdMembers())
	})
}

func TestAControlPlaneThatLostItsDiskJoinsAgainAtTheSameAddressOnly(t *testing.T) {
	story(t, func(t *testing.T) {
		a, _, c := three(t)
		require.NoError(t, c.Root.Remove(state.EtcdDir))
		require.ErrorContains(t, c.boot(), "install this node afresh")

		elsewhere := a.invite(4, v1alpha1.RoleControlPlane)
		elsewhere.spec.NodeName = "node-2"
		err := elsewhere.boot()
		assert.ErrorContains(t, err, "its member node-2 is at 192.0.2.2")
		assert.True(t, retry.IsPermanent(err))

		a.invite(3, v1alpha1.RoleControlPlane).booted()
		assert.Equal(t, []string{"node-1", "node-2", "node-3"}, a.network.EtcdMembers())
	})
}
