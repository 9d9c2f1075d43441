//go:build linux

package backups

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// These annotations of a pod hold its hooks.
const (
	annotationBefore    = "monok8s.io/backup-pre"
	annotationAfter     = "monok8s.io/backup-post"
	annotationContainer = "monok8s.io/backup-container"
)

const hookTimeout = 10 * time.Minute

// ExecFunc runs a command in a container, and fails unless that ends with status 0.
type ExecFunc func(ctx context.Context, containerID string, command []string) error

type hook struct {
	pod, containerID string
	before, after    []string
}

// hookOf returns nil for a pod that has none, or whose container doesn't run. Such a pod is paused like any other.
func hookOf(pod *corev1.Pod) (*hook, error) {
	if pod.Annotations[annotationBefore] == "" {
		return nil, nil
	}
	h := &hook{pod: pod.Namespace + "/" + pod.Name}
	for key, command := range map[string]*[]string{annotationBefore: &h.before, annotationAfter: &h.after} {
		if value := pod.Annotations[key]; value != "" && (json.Unmarshal([]byte(value), command) != nil || len(*command) == 0) {
			return nil, fmt.Errorf(`%s of the pod %s is not a list like ["sh", "-c", "sync"]`, key, h.pod)
		}
	}
	name := cmp.Or(pod.Annotations[annotationContainer], pod.Spec.Containers[0].Name)
	if !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == name }) {
		return nil, fmt.Errorf("%s of the pod %s names none of its containers", annotationContainer, h.pod)
	}
	for _, container := range pod.Status.ContainerStatuses {
		if container.Name == name && container.State.Running != nil {
			_, h.containerID, _ = strings.Cut(container.ContainerID, "://")
			return h, nil
		}
	}
	return nil, nil
}

// betweenHooks runs a pod's second hook whenever it has tried the first, also when the backup is cancelled.
func betweenHooks(ctx context.Context, exec ExecFunc, hooks []hook, work func(context.Context) error) (err error) {
	if len(hooks) == 0 {
		return work(ctx)
	}
	run := func(ctx context.Context, key string, command []string) error {
		ctx, cancel := context.WithTimeout(ctx, hookTimeout)
		defer cancel()
		if len(command) == 0 {
			return nil
		} else if err := exec(ctx, hooks[0].containerID, command); err != nil {
			return fmt.Errorf("%s of the pod %s has failed: %w", key, hooks[0].pod, err)
		}
		return nil
	}
	if err = run(ctx, annotationBefore, hooks[0].before); err == nil {
		err = betweenHooks(ctx, exec, hooks[1:], work)
	}
	return errors.Join(err, run(context.WithoutCancel(ctx), annotationAfter, hooks[0].after))
}
