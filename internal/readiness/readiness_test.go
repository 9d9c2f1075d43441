package readiness

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

var now = time.Unix(1_800_000_000, 0)

const web = "Deployment shop/web"

// podOf returns a pod of a Deployment that has been ready for an hour.
func podOf(deployment, suffix string, changes ...func(*corev1.Pod)) corev1.Pod {
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: deployment + "-" + suffix, UID: types.UID(deployment + suffix),
		Labels:          map[string]string{"pod-template-hash": "5d"},
		OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: deployment + "-5d", Controller: new(true)}},
	}}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", Ready: true}}
	restarted(0, time.Hour)(&pod)
	for _, change := range changes {
		change(&pod)
	}
	return pod
}

func restarted(times int32, ago time.Duration) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		c := &pod.Status.ContainerStatuses[0]
		c.RestartCount, c.State.Running = times, &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(now.Add(-ago))}
	}
}

func crashing(pod *corev1.Pod) {
	pod.Status.Conditions = nil
	pod.Status.ContainerStatuses[0] = corev1.ContainerStatus{
		Name: "app", RestartCount: 3,
		State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
		LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1,
			Reason: "Error"}},
	}
}

func TestASurveyCountsOnlyPodsThatLastAndAreSteady(t *testing.T) {
	s := Take([]corev1.Pod{
		podOf("web", "a"), podOf("web", "b", restarted(1, 2*time.Minute)), podOf("web", "c", crashing),
		podOf("flaps", "a", restarted(9, 5*time.Second)), podOf("db", "a"),
		podOf("job", "a", func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyNever }),
		podOf("evicted", "a", crashing, func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }),
		podOf("deleted", "a", func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) }),
	}, now)
	assert.Equal(t, map[string]int{web: 2, "Deployment shop/db": 1}, s.Ready)
	assert.Equal(t, []string{"Deployment shop/flaps", web}, s.Broken)
	assert.Equal(t, []string{"Deployment shop/db"}, s.Whole())
}

func TestAsManyPodsMustWorkAsBeforeOrAllThatAreLeft(t *testing.T) {
	check := func(pods ...corev1.Pod) error {
		var w Watcher
		w.Look(pods)
		return w.CheckCounts(t.Context(), map[string]int{web: 2})
	}
	assert.NoError(t, check())
	assert.NoError(t, check(podOf("web", "a"), podOf("other", "a", crashing)))
	assert.NoError(t, check(podOf("web", "a"), podOf("web", "b"), podOf("web", "c", crashing)))
	assert.Error(t, check(podOf("web", "a"), podOf("web", "c", crashing)))
}

func TestARestartBetweenTwoLooksIsNotMissed(t *testing.T) {
	w := Watcher{Logs: func(_ context.Context, _ *corev1.Pod, _ corev1.ContainerStatus, run int32) []string {
		return []string{map[int32]string{0: "out of stock", 1: "starting"}[run]}
	}}
	look := func(pod corev1.Pod) error {
		w.Look([]corev1.Pod{pod})
		return w.CheckCounts(t.Context(), map[string]int{web: All})
	}
	require.NoError(t, look(podOf("web", "a")))
	assert.EqualError(t, look(podOf("web", "a", restarted(1, 0))),
		web+" is not ready: pod web-a has restarted its container app; its log ends: out of stock")
	assert.NoError(t, look(podOf("web", "a", restarted(1, 0))))
}

func TestADescriptionHasTheStateAndTheEndOfTheLogAsPlainText(t *testing.T) {
	root, pod := t.TempDir(), podOf("web", "a", crashing)
	folder := filepath.Join(root, "var/log/pods/shop_web-a_weba/app")
	require.NoError(t, os.MkdirAll(folder, 0o755))
	log := ""
	for _, line := range []string{"one", "two", "three", "", "four", "\x1b[31mno database"} {
		log += "2027-01-15T08:00:00Z stderr F " + line + "\n"
	}
	require.NoError(t, os.WriteFile(filepath.Join(folder, "3.log"), []byte(log), 0o644))
	assert.Equal(t, web+" is not ready: pod web-a has its container app in CrashLoopBackOff, after exit code 1 (Error); "+
		`its log ends: two | three | four | \x1b[31mno database`, Describe(t.Context(), &pod, LocalLogs(root)))

	pod.Status = corev1.PodStatus{Conditions: []corev1.PodCondition{{Reason: "Unschedulable",
		Message: "Insufficient cpu"}}}
	assert.Equal(t, web+" is not ready: pod web-a is Unschedulable: Insufficient cpu", Describe(t.Context(), &pod, nil))
}

func TestWhatAWorkloadLacks(t *testing.T) {
	for _, c := range []struct{ kind, object, want string }{
		{"Deployment", `"spec": {"replicas": 0}`, ""},
		{"Deployment", `"metadata": {"generation": 2}, "status": {"observedGeneration": 1}`,
			"its controller has not seen its last change"},
		{"Deployment", `"spec": {"replicas": 1}, "status": {"replicas": 2, "updatedReplicas": 1, "availableReplicas": 1}`,
			"1 of 2 pods are updated"},
		{"Deployment", `"status": {"conditions": [{"type": "ReplicaFailure", "status": "True", "message": "quota"}]}`,
			"quota"},
		{"StatefulSet", `"spec": {"replicas": 2, "updateStrategy": {"type": "OnDelete"}}, "status": {"availableReplicas": 2}`, ""},
		{"StatefulSet", `"spec": {"replicas": 2}, "status": {"updatedReplicas": 2, "availableReplicas": 1}`,
			"1 of 2 pods are available"},
		{"DaemonSet", `"status": {"desiredNumberScheduled": 3, "updatedNumberScheduled": 2}`, "2 of 3 pods are updated"},
		{"Job", `"status": {"conditions": [{"type": "Complete", "status": "True"}], "failed": 1}`, ""},
		{"Job", `"status": {"ready": 1}`, ""},
		{"Job", `"status": {"ready": 1, "failed": 2}`, "it has not completed"},
		{"Pod", `"status": {"phase": "Succeeded"}`, ""},
	} {
		var w workload
		require.NoError(t, json.Unmarshal([]byte("{"+c.object+"}"), &w))
		assert.Equal(t, c.want, w.lack(c.kind), c.object)
	}
}
