//go:build linux

package node

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/nodetest"
)

func TestAChangeRunsOnlyItsOwnStepsAgain(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		for spec, want := range map[string][]string{
			"nodeLabels: {site: north}":                                  nil,
			"network: {routes: [{to: 198.51.100.0/24, via: 192.0.2.1}]}": {"ConfigureLinks"},
			"network: {httpProxy: 'http://192.0.2.1:3128'}":              {"StartContainerd"},
			"kubeletPatch: 'maxPods: 20'":                                {"StartKubelet"},
			"metricsAddress: ':9100'":                                    {"ConfigureFirewall", "ServeMetrics"},
			"services: [{name: fan, command: [/bin/fan]}]":               {"StartServices"},
		} {
			assert.Equal(t, want, b.stepsRunBy(func() { b.Apply(spec) }), spec)
			assert.Equal(t, want, b.stepsRunBy(func() { b.Apply("") }), "undoing %s", spec)
		}
		b.awaitReady()
		assert.EqualValues(t, 1, b.agents.Load())
	})
}

func TestAChangeThatNoStepCanTakeRestartsTheAgentAndNotThePods(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.Apply("skipImageCheck: true")
		b.awaitSaid("The agent starts again, as spec.skipImageCheck needs that")
		b.await("the second agent", func() bool { return b.agents.Load() == 2 })
		b.awaitReady()
		assert.Empty(t, b.Take("stop pods", "reboot"))
		assert.NoError(t, b.Kubernetes.PodRuns(state.EtcdPod))
	})
}

func TestAConfigThatIsAppliedDuringABootStillEndsInReady(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := install(t, nodetest.Options{})
		b.Fail("pull ", errors.New("not yet"))
		b.switchOn()
		b.awaitProblem("ValidateRequiredImagesPresent")

		// The first field's steps are done, and the second's has not begun.
		b.Apply("metricsAddress: ':9100'\nkubeletPatch: 'maxPods: 20'")
		b.awaitSaid("The config has changed")
		b.Fail("pull ", nil)
		b.awaitSaid("box is Ready after")
		assert.Equal(t, []string{"listen :9100", "start kubelet"}, b.Take("listen :9100", "start kubelet"))
		assert.Equal(t, "maxPods: 20", b.published().Spec.KubeletPatch)
		assert.EqualValues(t, 1, b.agents.Load())
	})
}

func TestAConfigCuresANodeThatHasNone(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := install(t, nodetest.Options{WithoutKubernetes: true})
		b.WriteFile("/broken.yaml", "spec: [")
		b.configPaths = []string{b.Path("/broken.yaml")}
		b.switchOn()
		b.awaitProblem("LoadConfig")
		b.Apply("")
		b.awaitReady()
	})
}

func TestATriedConfigIsUndoneUnlessItIsConfirmed(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{WithoutKubernetes: true})
		try := func() {
			files := []config.File{nodetest.ConfigFile("network: {firewall: true}")}
			_, err := b.Local().ApplyConfig(t.Context(), files, time.Minute)
			require.NoError(t, err)
			time.Sleep(5 * time.Second)
			require.Len(t, b.Take("firewall up"), 1)
			require.Equal(t, 55*time.Second, b.status().TryLeft)
		}

		try()
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"firewall down"}, b.Take("firewall"))
		assert.ErrorIs(t, b.Local().ConfirmConfig(t.Context()), config.ErrNotTrying)

		try()
		require.NoError(t, b.Local().ConfirmConfig(t.Context()))
		time.Sleep(time.Minute)
		assert.Empty(t, b.Take("firewall"))
	})
}

func TestANewAddressAndANewConfigAtTheSameMomentBothTakeEffect(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.Apply("nodeLabels: {site: north}")
		time.Sleep(time.Second)
		b.Network.Lease("192.0.2.20/24")
		b.await("the second agent", func() bool { return b.agents.Load() == 2 })
		b.awaitReady()
		spec := b.published().Spec
		assert.Equal(t, "192.0.2.20", spec.APIServerAdvertiseAddress)
		assert.Equal(t, "north", spec.NodeLabels["site"])
	})
}
