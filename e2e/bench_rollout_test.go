//go:build e2e && bench

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/upgrade/turn"
)

// idleFor spans several of the controller's own clock ticks.
const idleFor = 40 * time.Second

// rolloutCost is what ctl controller took for one rollout.
type rolloutCost struct {
	writesPerNode float64
	idleWrites    int64
	peakMiB       int64
	took          time.Duration
}

func TestBenchRollout(t *testing.T) {
	costs := map[int]rolloutCost{}
	for _, count := range []int{100, 1000} {
		require.True(t, t.Run(fmt.Sprint(count), func(t *testing.T) { costs[count] = measureRollout(t, count) }))
	}
	fmt.Println("nodes  writes/node  idle writes  peak MiB  time")
	for _, count := range []int{100, 1000} {
		c := costs[count]
		fmt.Printf("%5d  %11.1f  %11d  %8d  %s\n", count, c.writesPerNode, c.idleWrites, c.peakMiB, c.took.Round(time.Second))
		assert.Zero(t, c.idleWrites)
		assert.Less(t, c.peakMiB, int64(150))
	}
	ratio := costs[1000].writesPerNode / costs[100].writesPerNode
	fmt.Printf("writes for each node, 1000 beside 100: %.2f\n", ratio)
	assert.Less(t, ratio, 1.25)
}

func measureRollout(t *testing.T, count int) (cost rolloutCost) {
	c := apiStart(t)
	f := newFleet(t, c, count)
	s := c.startStandalone(t)
	s.await(t, "/metrics", "\nmonok8s_controller_leader 1")
	defer apiBackground(f.run)()

	before, start, spec := c.writes(t)-f.writes.Load(), time.Now(), apiTo("stable")
	spec.MaxUnavailable, spec.MaxDownloads = new(intstr.FromString("5%")), int32(count/20)
	c.upgrade(t, "all", spec)
	ctx, cancel := context.WithTimeout(t.Context(), 40*time.Minute)
	defer cancel()
	require.NoError(t, retry.Every(time.Second).Do(ctx, func() error {
		upgrade, err := c.admin.Upgrades("default").Get(ctx, "all", metav1.GetOptions{})
		if err == nil && upgrade.Status.Phase != v1alpha1.UpgradeCompleted {
			err = fmt.Errorf("%s: %s", upgrade.Status.Phase, upgrade.Status.Message)
		}
		return err
	}))
	cost.took = time.Since(start)
	time.Sleep(5 * time.Second) // The last event follows the status.
	after := c.writes(t) - f.writes.Load()
	cost.writesPerNode = float64(after-before) / float64(count)
	time.Sleep(idleFor)
	cost.idleWrites = c.writes(t) - f.writes.Load() - after

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.Process.Pid))
	require.NoError(t, err)
	cost.peakMiB = number(t, string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1])) >> 10
	return cost
}

var writeCount = regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="(?:nodes|events|pods|os\w+|monoksconfigs)"` +
	`.*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)$`)

// writes is the API server's own count, with those that it refused. Leases are not among them.
func (c *apiCluster) writes(t *testing.T) (sum int64) {
	metrics, err := c.admin.Get(t.Context(), "/metrics")
	require.NoError(t, err)
	for _, match := range writeCount.FindAllSubmatch(metrics, -1) {
		count, err := strconv.ParseFloat(string(match[1]), 64)
		require.NoError(t, err)
		sum += int64(count)
	}
	require.NotZero(t, sum)
	return sum
}

// fleet plays the agents of three control planes and many workers.
type fleet struct {
	*kube.Client
	writes atomic.Int64
}

func newFleet(t *testing.T, c *apiCluster, count int) *fleet {
	unlimited, err := kube.ReadKubeconfig(c.admin.kubeconfig)
	require.NoError(t, err)
	unlimited.QPS = -1
	f := new(fleet)
	f.Client, err = kube.New(unlimited)
	require.NoError(t, err)
	var group errgroup.Group
	group.SetLimit(8)
	for i := range count {
		group.Go(func() error { return f.register(t.Context(), i) })
	}
	require.NoError(t, group.Wait())
	return f
}

// register makes a Node of about a real one's size, which is mostly its list of images.
func (f *fleet) register(ctx context.Context, i int) error {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: fmt.Sprintf("node-%04d", i), Labels: map[string]string{v1alpha1.LabelControlAgent: "true"},
	}}
	if i < 3 {
		node.Labels[kube.LabelControlPlane] = ""
	}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	for image := range 30 {
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{
			fmt.Sprintf("registry.example.test/shop/image@sha256:%064d", image), "registry.example.test/shop/image:1",
		}})
	}
	node, err := f.Nodes().Create(ctx, node, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	node.Spec.Taints = nil
	if _, err := f.Nodes().Update(ctx, node, metav1.UpdateOptions{}); err != nil {
		return err
	}
	mirror, err := config.Load()
	if err != nil {
		return err
	}
	mirror.Name = node.Name
	if _, err := f.Configs(mirror.Namespace).Create(ctx, mirror, metav1.CreateOptions{}); err != nil {
		return err
	}
	return f.commit(ctx, node.Name, "v1.36.3")
}

func (f *fleet) commit(ctx context.Context, name, version string) error {
	f.writes.Add(1)
	patch := fmt.Appendf(nil, `{"status": {"version": %q}}`, version)
	_, err := f.Configs(metav1.NamespaceSystem).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

func (f *fleet) run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	informer := kube.NewInformer(f.Progresses(""), &v1alpha1.OSUpgradeProgress{}, "")
	running.Go(func() { informer.RunWithContext(ctx) })
	for retry.Sleep(ctx, 100*time.Millisecond) == nil {
		var group errgroup.Group
		group.SetLimit(8)
		for _, p := range kube.Cached[*v1alpha1.OSUpgradeProgress](informer) {
			if p.Spec.Release != nil && !p.Status.Phase.Final() {
				group.Go(func() error { return f.step(ctx, p) })
			}
		}
		_ = group.Wait() // The next round tries again.
	}
}

// step makes the writes of an agent whose download and reboot take no time.
func (f *fleet) step(ctx context.Context, p *v1alpha1.OSUpgradeProgress) (err error) {
	tell := func(value string) error {
		f.writes.Add(1)
		return f.Annotate(ctx, p.Spec.NodeName, kube.Annotations{turn.Upgrading: value})
	}
	next := p.DeepCopy()
	switch phase := p.Status.Phase; {
	case phase == v1alpha1.ProgressPending:
		next.Status.Phase = v1alpha1.ProgressDownloading
	case phase == v1alpha1.ProgressDownloading:
		next.Status.Phase = v1alpha1.ProgressStaged
	case phase == v1alpha1.ProgressRebooting:
		next.Status.Phase = v1alpha1.ProgressCompleted
		err = errors.Join(f.commit(ctx, p.Spec.NodeName, p.Spec.Release.Version), tell(""))
	case p.Spec.Turn:
		// The cache may be behind, and nothing would take the mark off a node that is done.
		if live, err := f.Progresses(p.Namespace).Get(ctx, p.Name, metav1.GetOptions{}); err != nil ||
			live.ResourceVersion != p.ResourceVersion {
			return err
		}
		next.Status.Phase, err = v1alpha1.ProgressRebooting, tell("true")
	default:
		return nil
	}
	if err == nil {
		f.writes.Add(1)
		_, err = kube.Change(ctx, f.Progresses(p.Namespace), p, next, "status")
	}
	return err
}
