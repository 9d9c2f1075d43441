//go:build linux

package node

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/node/nodetest"
	"monok8s.io/monok8s/node/publish"
)

// problemCondition returns the Node's, once the latest change has had time to reach it.
func (b *box) problemCondition() corev1.NodeCondition {
	time.Sleep(5 * time.Second)
	conditions := b.node().Status.Conditions
	i := slices.IndexFunc(conditions, func(c corev1.NodeCondition) bool { return c.Type == publish.ConditionProblem })
	require.GreaterOrEqual(b.t, i, 0)
	return conditions[i]
}

// events returns the type and reason of each of the Node's events, in the order in which they happened.
func (b *box) events() (events []string) {
	time.Sleep(5 * time.Second)
	list, err := b.Cluster.API.Client().Events(metav1.NamespaceDefault).List(b.t.Context(),
		metav1.ListOptions{FieldSelector: "involvedObject.name=" + b.status().Node})
	require.NoError(b.t, err)
	for _, event := range list.Items {
		events = append(events, event.Type+" "+event.Reason)
	}
	return events
}

func TestAProblemReachesTheNodeAsAConditionAndOneEvent(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		assert.Equal(t, corev1.ConditionFalse, b.problemCondition().Status)
		assert.Empty(t, b.events())

		for _, cause := range []string{"it is slow", "it is slower"} {
			b.Fail("flush store", errors.New(cause))
			b.awaitProblem(cause)
			condition := b.problemCondition()
			assert.Equal(t, corev1.ConditionTrue, condition.Status)
			assert.Equal(t, "syncing container images: "+cause, condition.Message)
		}
		b.Fail("flush store", nil)
		b.awaitReady()
		assert.Equal(t, corev1.ConditionFalse, b.problemCondition().Status)
		assert.Equal(t, []string{"Warning Degraded", "Normal NoProblem"}, b.events())

		b.Cluster.API.Writes()
		time.Sleep(2 * time.Minute)
		assert.NotContains(t, b.Cluster.API.Writes(), "PATCH /api/v1/nodes/box/status", "nothing has changed")
	})
}

func TestAFillingDiskIsReportedWithThePodThatFillsIt(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{WithoutKubernetes: true})
		b.WriteFile("/data/var/lib/kubelet/pods/1234/volumes/kubernetes.io~empty-dir/cache/f", strings.Repeat("x", 1<<20))
		b.WriteFile("/data/var/log/pods/shop_web-0_1234/web/0.log", "")
		b.Kernel.UsedPercent.Store(88)
		b.awaitProblem("is filling, with 12.0 GiB of 100.0 GiB free, and pods are evicted below 5%; " +
			"the largest are the pod shop/web-0 (1.0 MiB)")

		b.WriteFile("/data/var/hoard", strings.Repeat("x", 2<<20))
		b.Kernel.UsedPercent.Store(96)
		b.awaitProblem("so pods are evicted; the largest are /var/hoard (2.0 MiB), the pod")

		for _, name := range []string{"a", "b", "c", "d", "e", "f", "g", "h"} {
			b.WriteFile("/data/var/crumbs/"+name, "")
		}
		b.Kernel.UsedInodesPercent.Store(90)
		b.Kernel.UsedPercent.Store(50)
		b.awaitProblem("is filling with files, and has room for 100000 more; the largest are /var/crumbs (8 files)")
		b.Kernel.UsedInodesPercent.Store(0)
		b.awaitReady()
	})
}

func TestWornFlashIsReported(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := install(t, nodetest.Options{WithoutKubernetes: true})
		b.WriteFile("/sys/block/mmcblk0/stat", "0 0 0 0 0 0 0 0")
		b.WriteFile("/sys/block/mmcblk0/device/life_time", "0x01 0x09")
		b.switchOn()
		b.awaitProblem("mmcblk0 has used about 80% of its rated life; copy a backup")
	})
}

func TestKernelLimitsFitManyPodsUnlessTheConfigSetsThem(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		const inotify = "/proc/sys/fs/inotify/max_user_"
		b := install(t, nodetest.Options{Spec: "sysctls: {fs.inotify.max_user_watches: 1000}"})
		b.WriteFile(inotify+"instances", "128\n")
		b.WriteFile(inotify+"watches", "8192\n")
		b.WriteFile("/proc/sys/kernel/pid_max", "4194304\n")
		b.switchOn()
		b.awaitReady()
		assert.Equal(t, "8192", b.ReadFile(inotify+"instances"))
		assert.Equal(t, "1000", b.ReadFile(inotify+"watches"))
		assert.Equal(t, "4194304\n", b.ReadFile("/proc/sys/kernel/pid_max"), "a higher limit stays")

		assert.Contains(t, b.stepsRunBy(func() { b.Apply("") }), "TuneKernel")
		assert.Equal(t, "524288", b.ReadFile(inotify+"watches"))
	})
}

func TestAFullEtcdIsReportedAndIsReclaimedOnceObjectsAreDeleted(t *testing.T) {
	shortStory(t, func(t *testing.T) {
		b := ready(t, nodetest.Options{})
		b.Kubernetes.FillEtcd(75)
		b.awaitProblem("etcd holds 75 B of its quota of 100 B; delete objects")
		b.Kubernetes.FillEtcd(100)
		b.awaitProblem("etcd is full and refuses writes")
		assert.Equal(t, "EtcdFault", b.problemCondition().Reason)
		_, err := b.Local().Snapshot(t.Context(), b.Path("backup"))
		require.NoError(t, err)

		b.Kubernetes.FillEtcd(20)
		b.awaitReady()
		actions := b.status().Actions
		assert.Equal(t, "etcd's largest database went from 100 B to 20 B, and etcd takes writes again",
			actions[len(actions)-1].Message)
		assert.Contains(t, b.events(), "Normal EtcdDefragmented")
	})
}
