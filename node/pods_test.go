//go:build linux

package node

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/node/nodetest"
)

func (b *box) addPods(count int) {
	for i := range count {
		b.Cluster.API.Put(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: fmt.Sprint("web-", i)}, Spec: corev1.PodSpec{NodeName: "box"},
		})
	}
}

func TestAFileThatAnotherPodNetworkHasLeftIsNamed(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.WriteFile(netcfg.PodNetworkFile, "{}")
		time.Sleep(5 * time.Minute)
		assert.Len(t, b.Take("run a pod"), 1, "a healthy node seldom starts a pod")
		assert.Len(t, state.Root(b.Root).Glob(state.ManifestDir+"/*"), len(state.StaticPods), "the pod is removed")

		const leftover = paths.CNIConfig + "/05-other.conflist"
		b.WriteFile(leftover, "{}")
		b.Fail("start a pod", errors.New("no such plugin"))
		start := time.Now()
		b.awaitProblem(`a new pod doesn't start, and pods get their network from "` + leftover + `"; if that pod network was`)
		assert.Less(t, time.Since(start), 5*time.Minute)

		require.NoError(t, os.Remove(b.Path(leftover)))
		b.Fail("start a pod", nil)
		b.awaitReady()
	})
}

func TestAPodThatCanNotResolveNamesIsAProblemUnlessThatPassesAtOnce(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		failure := errors.New("ctl: a pod can't resolve names: i/o timeout")
		b.Fail("run a pod", failure)
		time.Sleep(90 * time.Second)
		require.Len(t, b.Take("run a pod"), 1)
		assert.Empty(t, b.status().Problems)
		b.awaitProblem("a pod can't resolve names: i/o timeout; see the pods of CoreDNS")
	})
}

func TestThePodNetworkIsSetUpAgainWhenNoPodStarts(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.Fail("start a pod", errors.New("no network config"))
		assert.Contains(t, b.stepsRunBy(func() { time.Sleep(150 * time.Second) }), stepPods)
	})
}

func TestAFullNodeGivesUpNoPodForTheCheck(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.addPods(109)
		time.Sleep(3 * time.Minute)
		assert.Empty(t, b.Take("start a pod"))
	})
}

func TestPodsGetTheConfigsGracePeriodAndInitWaitsForIt(t *testing.T) {
	story(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.addPods(2)
		stopTime := func() time.Duration {
			limit, err := time.ParseDuration(b.ReadFile(paths.StopTime))
			require.NoError(t, err)
			return limit
		}
		assert.Contains(t, readText(t, "../rootfs/openrc/monok8s"), fmt.Sprintf("TERM/%.0f/", stopTime().Seconds()))

		assert.Equal(t, []string{"PrepareShutdown"}, b.stepsRunBy(func() { b.Apply("shutdownGracePeriodSeconds: 600") }))
		assert.Greater(t, stopTime(), 11*time.Minute)
		b.shutDown()
		assert.Equal(t, []string{"give 10m0s to 2 pods"}, b.Take("give"))
	})
}

func readText(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}
