package readiness

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/text"
)

// A description must fit in a journal and in a status, beside the rest of a reason.
const logLines, lineLimit, stateLimit = 4, 120, 200

// Logs returns the last lines of one run of a container, counted from 0, or none.
type Logs func(ctx context.Context, pod *corev1.Pod, container corev1.ContainerStatus, run int32) []string

// LocalLogs reads the logs of the pods of the node whose file system is at root. It needs no rights in the cluster.
func LocalLogs(root string) Logs {
	return func(_ context.Context, pod *corev1.Pod, container corev1.ContainerStatus, run int32) (lines []string) {
		folder := fmt.Sprintf("%s_%s_%s", pod.Namespace, pod.Name, pod.UID)
		file, err := os.Open(filepath.Join(root, "/var/log/pods", folder, container.Name, fmt.Sprint(run, ".log")))
		if err != nil {
			return nil
		}
		defer file.Close()
		_, _ = file.Seek(-64<<10, io.SeekEnd) // A shorter log is read whole.
		data, _ := io.ReadAll(file)           // A part is better than nothing.
		for line := range strings.Lines(string(data)) {
			// A line is a time, a stream, a flag and the text.
			if fields := strings.SplitN(line, " ", 4); len(fields) == 4 {
				lines = append(lines, fields[3])
			}
		}
		return lines
	}
}

// RemoteLogs reads the logs of any node's pods through the API server.
func RemoteLogs(client *kube.Client) Logs {
	return func(ctx context.Context, pod *corev1.Pod, container corev1.ContainerStatus, run int32) []string {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		query := url.Values{
			"container": {container.Name}, "previous": {fmt.Sprint(run < container.RestartCount)},
			"tailLines": {fmt.Sprint(2 * logLines)}, "limitBytes": {"65536"},
		}
		location := path.Join("/api/v1/namespaces", pod.Namespace, "pods", pod.Name, "log")
		data, err := client.Get(ctx, location+"?"+query.Encode())
		if err != nil {
			return nil
		}
		return slices.Collect(strings.Lines(string(data)))
	}
}

// Describe names the workload of a pod that doesn't work, with the pod's state and the end of its log.
func Describe(ctx context.Context, pod *corev1.Pod, logs Logs) string {
	state, container := stateOf(pod)
	description := fmt.Sprintf("%s is not ready: pod %s %s", WorkloadOf(pod), pod.Name, text.Truncate(state, stateLimit))
	if container == nil || logs == nil {
		return description
	}
	// The run that has just begun doesn't show yet why the last one ended.
	runs := []int32{container.RestartCount, container.RestartCount - 1}
	if container.Ready && container.RestartCount > 0 {
		slices.Reverse(runs)
	}
	for _, run := range runs {
		var lines []string
		for _, line := range logs(ctx, pod, *container, run) {
			if line = strings.TrimSpace(line); line != "" {
				lines = append(lines, text.Printable(text.Truncate(line, lineLimit)))
			}
		}
		if len(lines) > 0 {
			return description + "; its log ends: " + strings.Join(lines[max(0, len(lines)-logLines):], " | ")
		}
	}
	return description
}

// stateOf also returns the container that is to blame, if there is one.
func stateOf(pod *corev1.Pod) (string, *corev1.ContainerStatus) {
	containers := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	i := slices.IndexFunc(containers, func(c corev1.ContainerStatus) bool { return !c.Ready })
	if i < 0 && len(containers) > 0 {
		most := slices.MaxFunc(containers, func(a, b corev1.ContainerStatus) int {
			return cmp.Compare(a.RestartCount, b.RestartCount)
		})
		if most.RestartCount > 0 {
			return fmt.Sprintf("has restarted its container %s%s", most.Name, lastExit(most)), &most
		}
	}
	if i < 0 {
		for _, condition := range pod.Status.Conditions {
			if condition.Status != corev1.ConditionTrue && condition.Message != "" {
				return fmt.Sprintf("is %s: %s", cmp.Or(condition.Reason, "not ready"), condition.Message), nil
			}
		}
		phase := cmp.Or(pod.Status.Phase, corev1.PodPending)
		return strings.TrimSpace(fmt.Sprintf("is %s %s", phase, pod.Status.Message)), nil
	}
	c := &containers[i]
	switch waiting, ended := c.State.Waiting, c.State.Terminated; {
	case waiting != nil && waiting.Reason == "CrashLoopBackOff":
		return fmt.Sprintf("has its container %s in CrashLoopBackOff%s", c.Name, lastExit(*c)), c
	case waiting != nil:
		state := fmt.Sprintf("has its container %s in %s: %s", c.Name, waiting.Reason, waiting.Message)
		return strings.TrimSuffix(state, ": "), c
	case ended != nil:
		return fmt.Sprintf("has its container %s stopped, with exit code %d (%s)", c.Name, ended.ExitCode, ended.Reason), c
	}
	return fmt.Sprintf("has its container %s running, but not ready%s", c.Name, lastExit(*c)), c
}

func lastExit(c corev1.ContainerStatus) string {
	if last := c.LastTerminationState.Terminated; last != nil {
		return fmt.Sprintf(", after exit code %d (%s)", last.ExitCode, last.Reason)
	}
	return ""
}
