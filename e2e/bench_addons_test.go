//go:build e2e && bench

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/addons/policy"
	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/nft"
	"monok8s.io/monok8s/qemu/qemutest"
)

// addonMemory compares two idle nodes that run at the same time.
func (b *bench) addonMemory(t *testing.T) {
	release := loneRelease(t, "")
	with, without := bootLone(t, release), bootLone(t, release)
	without.Shell(`echo 'spec: {addons: {localStorage: false, loadBalancer: false, networkPolicy: false, ` +
		`metrics: false}}' > /tmp/off.yaml
		ctl config patch /tmp/off.yaml`)
	// After a reboot, neither has memory that is left over from its first boot.
	for _, c := range []*lone{with, without} {
		c.Reboot("ctl reboot")
		c.WaitForReady()
	}
	require.Contains(t, without.Shell("ctl status"), "all off")
	awaitText(with.Node, "node-1", func() (string, error) { return with.k.try("", "top", "nodes") })
	time.Sleep(settling)
	own := figure{name: "PSS that the four built-in services add to init, agent and console", unit: "MiB"}
	whole := figure{name: "Anonymous memory that they add to all of an idle node's processes", unit: "MiB"}
	for range 21 {
		time.Sleep(6 * time.Second)
		own.add((with.sumOverCtl(t, "smaps_rollup", "Pss") - without.sumOverCtl(t, "smaps_rollup", "Pss")) / 1024)
		whole.add((with.sumOverAll(t, "smaps_rollup", "Pss_Anon") - without.sumOverAll(t, "smaps_rollup", "Pss_Anon")) / 1024)
	}
	b.alone(own, 40)
	b.alone(whole, 40)
}

// addonSize gives an upper bound, because ctl has gained more than the services since the last release.
func (b *bench) addonSize(t *testing.T) {
	dir := t.TempDir()
	bash(t, dir, "zstd -q -12 %s -o last; zstd -q -12 %s -o now", buildLastRelease(t).ctl, qemutest.Ctl(t))
	growth := megabytes(t, dir+"/now") - megabytes(t, dir+"/last")
	b.alone(once("What `ctl` adds to a release since the last one, with the built-in services", "MB", growth), 10)
}

func (b *bench) policyChanges(t *testing.T) {
	small, smallRules := policyChange(t, 100)
	large, largeRules := policyChange(t, 1000)
	b.alone(small, 1)
	large.name += fmt.Sprintf(", which has %.1f times the rules", float64(largeRules)/float64(smallRules))
	small.name = "A tenth of that"
	b.beside(large, small, float64(largeRules)/float64(smallRules))
}

// policyChange times a change from its write to a real API server until nft has loaded it. All pods are on one node.
// It also returns how many lines the table has.
func policyChange(t *testing.T, pods int) (took figure, rules int) {
	c, enter, ctx := apiStart(t), nstest.NewNetwork(t).Enter(), t.Context()
	client := c.admin.Client
	policyFor := func(number int, port int) *networkingv1.NetworkPolicy {
		app := func(i int) metav1.LabelSelector {
			return metav1.LabelSelector{MatchLabels: map[string]string{"app": fmt.Sprint("app-", i%pods)}}
		}
		peers := []networkingv1.NetworkPolicyPeer{{PodSelector: new(app(number/2 + 1))}, {PodSelector: new(app(number/2 + 7))}}
		ports := []networkingv1.NetworkPolicyPort{{Port: new(intstr.FromInt(port))}}
		policy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("policy-", number)}}
		if policy.Spec.PodSelector = app(number / 2); number%2 == 0 {
			policy.Spec.Ingress = []networkingv1.NetworkPolicyIngressRule{{From: peers, Ports: ports}}
		} else {
			policy.Spec.Egress = []networkingv1.NetworkPolicyEgressRule{{To: peers, Ports: ports}}
		}
		return policy
	}
	c.admin.mustKubectl(t, "create", "serviceaccount", "bench")
	for i := range pods {
		pod, err := client.Pods("default").Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pod-", i), Labels: map[string]string{"app": fmt.Sprint("app-", i)}},
			Spec: corev1.PodSpec{
				NodeName: "box", ServiceAccountName: "bench", Containers: []corev1.Container{{Name: "c", Image: "none"}},
			},
		}, metav1.CreateOptions{})
		require.NoError(t, err)
		pod.Status.PodIP = fmt.Sprintf("10.244.%d.%d", i/250, i%250+2)
		_, err = client.Pods("default").UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		require.NoError(t, err)
		for _, number := range []int{2 * i, 2*i + 1} {
			_, err = client.NetworkPolicies("default").Create(ctx, policyFor(number, 1000+number), metav1.CreateOptions{})
			require.NoError(t, err)
		}
	}

	loaded := make(chan string, 100)
	enforcer := policy.New("box", client, func(ctx context.Context, table, body string) error {
		words := append(slices.Clone(enter), "nft", "-f", "-")
		_, err := command.Command{Name: words[0], Args: words[1:], Stdin: strings.NewReader(nft.Script(table, body))}.Run(ctx)
		loaded <- body
		return err
	})
	changed, err := kube.Changes(enforcer.Informers()...)
	require.NoError(t, err)
	for _, informer := range enforcer.Informers() {
		go informer.RunWithContext(ctx)
		require.True(t, cache.WaitForCacheSync(ctx.Done(), informer.HasSynced))
	}
	require.NoError(t, enforcer.Sync(ctx))
	took = figure{name: fmt.Sprintf("A change of policy with %d pods and %d policies", pods, 2*pods), unit: "s"}
	for run := range *benchRuns {
		start, port := time.Now(), 20000+run
		_, err := client.NetworkPolicies("default").Create(ctx, policyFor(2*(pods+run), port), metav1.CreateOptions{})
		require.NoError(t, err)
		body := ""
		for !strings.Contains(body, fmt.Sprint("dport ", port)) {
			select {
			case body = <-loaded:
			case <-changed:
				require.NoError(t, enforcer.Sync(ctx))
			}
		}
		took.add(time.Since(start).Seconds())
		rules = strings.Count(body, "\n")
	}
	return took, rules
}
