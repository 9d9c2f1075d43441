//go:build linux

package node

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/nodetest"
	"monok8s.io/monok8s/upgrade/turn"
)

// actions returns the reason and subject of each that `ctl status` lists.
func (b *box) actions() (actions []string) {
	for _, action := range b.status().Actions {
		actions = append(actions, string(action.Reason)+" "+action.Subject)
	}
	return actions
}

func TestAFrozenServiceIsRestartedWithinTwoMinutes(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		// The kubelet is silent too while the runtime is, and is not blamed for that.
		b.Supervisor.Freeze("containerd")
		b.Supervisor.Freeze("kubelet")
		time.Sleep(90 * time.Second)
		assert.Equal(t, []string{"restart containerd"}, b.Take("restart "))
		time.Sleep(90 * time.Second)
		assert.Equal(t, []string{"restart kubelet"}, b.Take("restart "))

		b.awaitReady()
		assert.Equal(t, []string{"ServiceRestarted containerd", "ServiceRestarted kubelet"}, b.actions())
		assert.Equal(t, "kubelet had not answered for 1m10s", b.status().Actions[1].Message)
		assert.Contains(t, b.events(), "Warning ServiceRestarted")
	})
}

func TestAServiceThatKeepsHangingEndsInOneRebootAndNoLoop(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.Supervisor.FreezeForGood("kubelet")
		b.await("the reboot", func() bool { return b.boots.Load() == 2 })
		b.awaitProblem("the last reboot didn't either, so the next comes after 1h0m0s of uptime")
		assert.Equal(t, []string{
			"ServiceRestarted kubelet", "ServiceRestarted kubelet", "AgentRestarted kubelet", "Rebooted kubelet",
			"ServiceRestarted kubelet", "ServiceRestarted kubelet", "AgentRestarted kubelet", "ServiceRestarted kubelet",
		}, b.actions())
		assert.Contains(t, b.events(), "Warning Rebooted")
		assert.EqualValues(t, 2, b.boots.Load())

		b.Supervisor.FreezeForGood("")
		b.awaitReady()
	})
}

func TestARebootWaitsForTheQuorumAndForAnotherNodesTurn(t *testing.T) {
	story(t, func(t *testing.T) {
		site := newSite(t)
		first, second := site.controlPlane(1), site.controlPlane(2)
		annotate := func(key, value string) {
			require.NoError(t, site.cluster.API.Client().Annotate(t.Context(), "node-1", kube.Annotations{key: value}))
		}
		annotate(string(turn.Rebooting), turn.Rebooting.Text(turn.Claim{Since: metav1.Now()}))
		second.Supervisor.FreezeForGood("kubelet")
		second.awaitProblem("the reboot waits: node-1 is rebooting")

		first.Kubernetes.FreezeEtcd(true)
		annotate(string(turn.Rebooting), "")
		second.awaitProblem("the reboot waits: etcd would have no quorum without it")
		require.EqualValues(t, 1, second.boots.Load())

		first.Kubernetes.FreezeEtcd(false)
		second.await("the reboot", func() bool { return second.boots.Load() == 2 })
		second.Supervisor.FreezeForGood("")
		second.awaitReady()
		time.Sleep(time.Second)
		assert.Contains(t, site.cluster.API.Writes(), "PATCH /api/v1/nodes/node-2")
		assert.NotContains(t, second.node().Annotations, string(turn.Rebooting))
	})
}

func TestAnAgentThatKeepsHangingEndsInAReboot(t *testing.T) {
	story(t, func(t *testing.T) {
		b := install(t, nodetest.Options{WithoutKubernetes: true})
		b.atBoot = func() {
			if b.boots.Load() == 1 {
				b.WriteFile(paths.AgentHung, "the agent had not answered for 1m0s")
			}
		}
		b.switchOn()
		for hang, name := range []string{"second", "third"} {
			b.awaitReady()
			require.Len(t, b.actions(), hang+1)
			b.Apply("nodeName: " + name) // Like a hang, this ends the agent.
			time.Sleep(5 * time.Second)
		}
		b.await("the reboot", func() bool { return b.boots.Load() == 2 })
		b.awaitReady()
		assert.Equal(t, []string{"AgentRestarted agent", "AgentRestarted agent", "AgentRestarted agent", "Rebooted agent"},
			b.actions())
	})
}

func TestARuntimeThatNeverOpensItsSocketIsRestartedButNotSoon(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.Fail("ask runtime", cri.ErrUnreachable)
		time.Sleep(10 * time.Minute)
		assert.Empty(t, b.actions())
		b.awaitProblem("containerd has hung (it doesn't open its socket)")
	})
}

func TestAServiceThatFreezesBeforeItTakesConnectionsIsRestartedSoon(t *testing.T) {
	for service, runtimeErr := range map[string]error{"containerd": cri.ErrUnreachable, "kubelet": nil} {
		t.Run(service, func(t *testing.T) {
			story(t, func(t *testing.T) {
				b := ready(t, nodetest.Options{}) // Its kubelet has no health port.
				b.Fail("ask runtime", runtimeErr)
				time.Sleep(3 * time.Minute)
				require.Empty(t, b.actions())
				b.Supervisor.Idle.Store(true)
				time.Sleep(2 * time.Minute)
				assert.Equal(t, []string{"ServiceRestarted " + service}, b.actions())
			})
		})
	}
}
