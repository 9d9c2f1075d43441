package metrics

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
)

// freshFor is how often a kubelet takes its own samples, and so the time over which it gives the use of CPU.
const freshFor = 10 * time.Second

// summary has the fields of a kubelet's /stats/summary that are used here.
type summary struct {
	Node sample
	Pods []struct {
		PodRef     struct{ Name, Namespace, UID string }
		Containers []sample
	}
}

type sample struct {
	Name string
	CPU  struct {
		Time           metav1.Time
		UsageNanoCores *int64
	}
	Memory struct{ WorkingSetBytes *int64 }
}

// usage returns nil until the kubelet has two samples of the CPU.
func (s sample) usage() corev1.ResourceList {
	if s.CPU.UsageNanoCores == nil || s.Memory.WorkingSetBytes == nil {
		return nil
	}
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewScaledQuantity(*s.CPU.UsageNanoCores, resource.Nano),
		corev1.ResourceMemory: *resource.NewQuantity(*s.Memory.WorkingSetBytes, resource.BinarySI),
	}
}

// Kubelets reads the kubelets' figures, and keeps them until there are newer ones.
type Kubelets struct {
	// Connect returns a client that checks a kubelet's certificate against the cluster's CA.
	Connect func(address string) (*kube.Client, error)
	// Timeout is how long a kubelet that doesn't answer holds up the figures of the others.
	Timeout time.Duration

	mu        sync.Mutex
	byAddress map[string]*kubelet
}

type kubelet struct {
	mu     sync.Mutex
	client *kube.Client
	readAt time.Time
	last   *summary
	err    error
}

// read returns the summaries by node. The error is about the nodes that are up and have none.
func (k *Kubelets) read(ctx context.Context, nodes []*corev1.Node) (summaries map[string]*summary, err error) {
	summaries = map[string]*summary{}
	var mu sync.Mutex
	var asking errgroup.Group
	asking.SetLimit(16)
	for _, node := range nodes {
		if kube.IsDown(node) || kube.AddressOf(node) == "" {
			continue
		}
		asking.Go(func() error {
			found, failure := k.readOne(ctx, net.JoinHostPort(kube.AddressOf(node), "10250"))
			mu.Lock()
			defer mu.Unlock()
			if failure != nil {
				return fmt.Errorf("the kubelet of %s gives no figures: %w", node.Name, failure)
			}
			summaries[node.Name] = found
			return nil
		})
	}
	err = asking.Wait()
	return summaries, err
}

func (k *Kubelets) readOne(ctx context.Context, address string) (*summary, error) {
	k.mu.Lock()
	if k.byAddress == nil {
		k.byAddress = map[string]*kubelet{}
	}
	one := cmp.Or(k.byAddress[address], new(kubelet))
	k.byAddress[address] = one
	k.mu.Unlock()

	one.mu.Lock()
	defer one.mu.Unlock()
	if time.Since(one.readAt) < freshFor {
		return one.last, one.err
	}
	// The result is shared, so one client that gives up must not spoil it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), k.Timeout)
	defer cancel()
	var body []byte
	if one.err = nil; one.client == nil {
		one.client, one.err = k.Connect(address)
	}
	if one.err == nil {
		body, one.err = one.client.Get(ctx, "/stats/summary?only_cpu_and_memory=true")
	}
	if one.last, one.readAt = new(summary), time.Now(); one.err == nil {
		one.err = json.Unmarshal(body, one.last)
	}
	return one.last, one.err
}
