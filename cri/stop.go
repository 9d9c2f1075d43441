package cri

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// A wave is the pods that stop together. Each wave may need the later ones while it stops.
type wave int

const (
	workloads wave = iota
	// support has the pods that give others their volumes or their network.
	support
	controlPlane
	etcd
	waves
)

const (
	// criticalPriority is the highest that a user's PriorityClass can have. Storage systems use it.
	criticalPriority = 1_000_000_000
	// leastGrace is what a container gets even if its hook has taken all of its time, as with the kubelet.
	leastGrace = 2 * time.Second
	// killTime is how long after its grace period a wave is given up, so that it can't use up etcd's time.
	killTime  = 5 * time.Second
	flushTime = 15 * time.Second
)

// Shutdown says how to stop a node's pods.
type Shutdown struct {
	// Grace is the most of its own grace period that a workload gets.
	Grace time.Duration
	// Pods has the specs that the API server gave. The runtime knows neither priorities nor sidecars.
	Pods []corev1.Pod
	// NodeAddress is where the hooks of pods in the host's network are sent.
	NodeAddress string
	// Flush writes to all volumes what is cached of them. It runs between the workloads and the pods that serve volumes.
	Flush func()
}

func (s Shutdown) longestGrace() [waves]time.Duration {
	return [waves]time.Duration{
		workloads: s.Grace, support: min(s.Grace, 30*time.Second), controlPlane: 10 * time.Second, etcd: 15 * time.Second,
	}
}

// Limit returns the longest that StopPods takes.
func (s Shutdown) Limit() time.Duration {
	limit := flushTime + killTime
	for _, grace := range s.longestGrace() {
		limit += grace + leastGrace + killTime
	}
	return limit
}

// runningPod is a pod's containers that run.
type runningPod struct {
	name  string
	wave  wave
	grace time.Duration
	main  []*runtime.Container
	// sidecars stop one by one after the others, in this order.
	sidecars []*runtime.Container
}

// StopPods stops every pod as the kubelet would stop one that is deleted, and etcd last. The kubelet itself does that
// at a shutdown only under systemd, and must be stopped first or it starts them again.
func (c *Client) StopPods(ctx context.Context, s Shutdown) error {
	listing, cancel := context.WithTimeout(ctx, killTime)
	defer cancel()
	running, err := c.running(listing)
	if err != nil {
		return err
	}
	return c.stopInWaves(ctx, s, s.plan(running, c.Node))
}

func (c *Client) stopInWaves(ctx context.Context, s Shutdown, pods []runningPod) error {
	failures := make([]error, len(pods))
	for w, grace := range s.longestGrace() {
		ctx, cancel := context.WithTimeout(ctx, grace+leastGrace+killTime)
		var group sync.WaitGroup
		for i, pod := range pods {
			if pod.wave == wave(w) {
				group.Go(func() { failures[i] = c.stopPod(ctx, pod, s.NodeAddress) })
			}
		}
		group.Wait()
		cancel()
		if wave(w) == workloads {
			s.flush()
		}
	}
	return errors.Join(failures...)
}

// flush doesn't wait for long, because a volume whose server has gone never answers.
func (s Shutdown) flush() {
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.Flush()
	}()
	select {
	case <-done:
	case <-time.After(flushTime):
	}
}

func (c *Client) stopPod(ctx context.Context, pod runningPod, nodeAddress string) error {
	deadline := time.Now().Add(pod.grace)
	all := slices.Concat(pod.main, pod.sidecars)
	failures, stopped := make([]error, len(all)), make([]chan struct{}, len(all))
	for i := range all {
		stopped[i] = make(chan struct{})
	}
	var group sync.WaitGroup
	for i, container := range all {
		group.Go(func() {
			defer close(stopped[i])
			// All hooks start at once. One that fails doesn't hold up the stop.
			hookErr := c.runPreStop(ctx, container, deadline, nodeAddress)
			if i >= len(pod.main) {
				awaitAll(stopped[:i], deadline)
			}
			seconds := int64(max(time.Until(deadline), leastGrace).Round(time.Second).Seconds())
			_, err := c.pods.StopContainer(ctx, &runtime.StopContainerRequest{ContainerId: container.Id, Timeout: seconds})
			if status.Code(err) == codes.NotFound {
				err = nil
			}
			if err := errors.Join(hookErr, err); err != nil {
				failures[i] = fmt.Errorf("%s, container %s: %w", pod.name, container.GetMetadata().GetName(), err)
			}
		})
	}
	group.Wait()
	return errors.Join(failures...)
}

func awaitAll(events []chan struct{}, deadline time.Time) {
	for _, event := range events {
		select {
		case <-event:
		case <-time.After(time.Until(deadline)):
		}
	}
}

func (c *Client) running(ctx context.Context) ([]*runtime.Container, error) {
	reply, err := c.pods.ListContainers(ctx, &runtime.ListContainersRequest{
		Filter: &runtime.ContainerFilter{State: &runtime.ContainerStateValue{State: runtime.ContainerState_CONTAINER_RUNNING}},
	})
	return reply.GetContainers(), err
}

// plan groups containers by their pods.
func (s Shutdown) plan(containers []*runtime.Container, node string) (pods []runningPod) {
	var sandboxes []string
	members := map[string][]*runtime.Container{}
	for _, container := range containers {
		if members[container.PodSandboxId] == nil {
			sandboxes = append(sandboxes, container.PodSandboxId)
		}
		members[container.PodSandboxId] = append(members[container.PodSandboxId], container)
	}
	for _, sandbox := range sandboxes {
		pods = append(pods, s.planPod(members[sandbox], node))
	}
	return pods
}

func (s Shutdown) planPod(containers []*runtime.Container, node string) runningPod {
	namespace, name := containers[0].Labels[namespaceLabel], containers[0].Labels[podLabel]
	var spec corev1.PodSpec
	if i := slices.IndexFunc(s.Pods, func(p corev1.Pod) bool { return p.Namespace == namespace && p.Name == name }); i >= 0 {
		spec = s.Pods[i].Spec
	}
	pod := runningPod{name: namespace + "/" + name, wave: waveOf(namespace, name, node, spec), main: containers}
	pod.grace = s.longestGrace()[pod.wave]
	if own, err := strconv.ParseInt(containers[0].Annotations["io.kubernetes.pod.terminationGracePeriod"], 10, 32); err == nil {
		pod.grace = min(pod.grace, time.Duration(own)*time.Second)
	}
	for _, init := range slices.Backward(spec.InitContainers) {
		i := slices.IndexFunc(pod.main, func(c *runtime.Container) bool { return c.GetMetadata().GetName() == init.Name })
		if i >= 0 && init.RestartPolicy != nil {
			pod.sidecars = append(pod.sidecars, pod.main[i])
			pod.main = slices.Delete(pod.main, i, i+1)
		}
	}
	return pod
}

func waveOf(namespace, name, node string, spec corev1.PodSpec) wave {
	// A storage driver mounts volumes for other pods, for which it needs this propagation.
	mountsForOthers := slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool {
			return m.MountPropagation != nil && *m.MountPropagation == corev1.MountPropagationBidirectional
		})
	})
	switch namespace + "/" + name {
	case "kube-system/etcd-" + node:
		return etcd
	case "kube-system/kube-apiserver-" + node, "kube-system/kube-controller-manager-" + node,
		"kube-system/kube-scheduler-" + node:
		return controlPlane
	}
	if namespace == "kube-system" || mountsForOthers || spec.Priority != nil && *spec.Priority >= criticalPriority {
		return support
	}
	return workloads
}
