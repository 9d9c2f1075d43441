//go:build e2e && soak

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/status"
)

// badPods have no limits. Each runs for its time.
var badPods = []struct {
	name, script string
	runs         time.Duration
}{
	// It takes 40 MB more every 0.7 s, each in a process of its own, so that no single one stands out.
	{"memory", "while :; do dd if=/dev/zero bs=40M count=1 2>/dev/null | sleep 9999 & sleep 0.7; done", 150 * time.Second},
	// A shell exits when it can't fork, so the first one only waits.
	{"forks", "(f() { while :; do (f &) ; done; }; f) 2>/dev/null & exec sleep 9999", 90 * time.Second},
	// Killing a container frees nothing of a volume in memory.
	{"tmpfs", "while :; do dd if=/dev/zero bs=40M count=1 2>/dev/null >>/memory/file; sleep 0.7; done", 150 * time.Second},
	{"cpu", "for i in $(seq 32); do while :; do :; done & done; wait", 90 * time.Second},
}

func TestSoakEmulatedBadPodsLeaveTheNodeAnswering(t *testing.T) {
	for _, mib := range []int{3072, 1536} {
		t.Run(fmt.Sprint(mib, " MiB"), func(t *testing.T) {
			n := bootEmulatedNode(t, "", qemutest.Memory(mib))
			n.awaitPage("/edition", "first")
			remote, kubeconfig := n.Forward(10280), n.Kubeconfig()
			programs := pidsScript("kubelet containerd etcd kube-apiserver kube-controller-manager kube-scheduler")
			before := n.Shell(programs)
			t.Log(n.Shell("grep MemAvailable /proc/meminfo"))

			for _, bad := range badPods {
				n.Case(bad.name, func(t *testing.T) {
					n.k.runBusybox(t, bad.name, bad.script, "", "terminationGracePeriodSeconds: 1,")
					checkAnswers := keepAsking(t, kubeconfig, remote)
					n.k.awaitOutput("Running", "get", "pod/"+bad.name, "-o", "jsonpath={.status.phase}")
					for end := time.Now().Add(bad.runs); time.Now().Before(end); time.Sleep(20 * time.Second) {
						t.Log(n.Shell("echo $(cat /proc/loadavg; grep MemAvailable /proc/meminfo)"))
					}
					checkAnswers()
					if bad.name == "memory" {
						pod := getObject[corev1.Pod](t, n.k, "pod/"+bad.name)
						t.Logf("%+v", pod.Status.ContainerStatuses)
						assert.True(t, pod.Status.Reason == "Evicted" || pod.Status.ContainerStatuses[0].RestartCount > 0)
					}
					if bad.name == "tmpfs" {
						phase := n.k.run(t, "", "get", "pod/"+bad.name, "--ignore-not-found", "-o", "jsonpath={.status.phase}")
						assert.Contains(t, []string{"", "Failed"}, phase, "it has been deleted or evicted")
					}
					n.k.run(t, "", "delete", "pod/"+bad.name, "--ignore-not-found", "--request-timeout=5m")
					assert.Equal(t, before, n.Shell(programs), "nothing of the node's own has been restarted")
					actions := n.Status().Actions
					t.Log(actions)
					assert.Empty(t, slices.DeleteFunc(actions, func(a status.Action) bool {
						return a.Reason == status.ContainerKilled && strings.HasPrefix(a.Subject, "default/") &&
							!strings.Contains(a.Subject, "web")
					}))
				})
			}
		})
	}
}

// keepAsking asks for /readyz and `ctl --node status` every second. Its result stops that, and logs the longest gaps.
func keepAsking(t *testing.T, kubeconfig, remote string) (check func()) {
	// The aim is 15 seconds. An emulator's speed varies too much to assert that, but a starved node is silent for minutes.
	const silent = time.Minute
	client, err := kube.FromKubeconfig(kubeconfig)
	require.NoError(t, err)
	ctl, args := qemutest.Ctl(t), []string{"--node", "edge-1=" + remote, "--kubeconfig", kubeconfig, "status"}
	questions := map[string]func(context.Context) error{
		"/readyz": func(ctx context.Context) error {
			_, err := client.Get(ctx, "/readyz")
			return err
		},
		"ctl --node status": func(ctx context.Context) error {
			out, err := command.Run(ctx, ctl, args...)
			if strings.Contains(string(out), "edge-1") { // Its exit status also says whether the node has a problem.
				return nil
			}
			return fmt.Errorf("%q: %w", out, err)
		},
	}
	ctx, stop := context.WithCancel(t.Context())
	var done sync.WaitGroup
	t.Cleanup(done.Wait)
	for name, ask := range questions {
		done.Go(func() {
			between := gaps{last: time.Now()}
			var lastErr error
			for retry.Sleep(ctx, time.Second) == nil {
				limited, cancel := context.WithTimeout(ctx, silent)
				if err := ask(limited); err == nil {
					between.success()
				} else if ctx.Err() == nil {
					lastErr = err
				}
				cancel()
			}
			between.success() // A gap may still be open.
			t.Logf("the longest gap in %s was %s; its last error: %v", name, &between, lastErr)
			assert.Less(t, between.longest, silent, name)
		})
	}
	return func() {
		stop()
		done.Wait()
	}
}

func TestSoakEmulatedClockThatWasEightHoursFastIsCorrected(t *testing.T) {
	n := bootEmulatedNode(t, "")
	n.awaitPage("/edition", "first")
	n.Shell("date -s @$(($(date +%s) - 8 * 3600))")
	n.k.run(t, "", "create", "configmap", "after-the-correction")
	n.WaitFor(string(status.ClockWentBack))
	n.WaitFor("edge-1 is Ready")
	// A new pod needs the scheduler and the controllers, and its Service needs CoreDNS and kube-proxy to see the API.
	n.k.run(t, "", "delete", "pods", "--selector=app=web", "--request-timeout=5m")
	n.awaitPage("/edition", "first")
	n.k.run(t, "", "wait", "pods", "--all", "--namespace=kube-system", "--for=condition=Ready", "--timeout=5m")
	n.k.run(t, "", "get", "configmap", "after-the-correction")
}
