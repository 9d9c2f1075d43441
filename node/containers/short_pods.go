//go:build linux

package containers

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/host"
)

const (
	shortPodName   = "monok8s-check"
	shortPodPrefix = state.ManifestDir + "/" + shortPodName
	// A pod has startLimit to start, and then keeps trying for checkTime.
	startLimit, checkTime = 40 * time.Second, 20 * time.Second
)

var errNoStart = errors.New("a new pod doesn't start")

// ShortPods runs pods that check something and end. They are static pods, which need no rights in the cluster, run on
// a cordoned node, and get their network as any other pod does.
type ShortPods struct {
	Info    host.Info
	Spec    v1alpha1.MonoKSConfigSpec
	Runtime Client
}

// HasRoom reports whether a node can take one. The kubelet would evict a user's pod to make room for a static one.
func HasRoom(node *corev1.Node, pods []corev1.Pod) bool {
	const margin = 2 // for pods that are scheduled meanwhile
	running := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return kube.HasEnded(&pod) })
	return int64(len(running)+margin) < node.Status.Allocatable.Pods().Value()
}

// ReachService proves that a pod can start, resolve a name and reach a Service. It runs the node's own ctl in the one
// image that every node has.
func (s ShortPods) ReachService(ctx context.Context) error {
	service := "kubernetes.default.svc." + s.Spec.ClusterDomain + ".:443"
	return s.Run(ctx, s.Info.Release.Kubernetes.Images.Pause,
		"/ctl", "check-service", service, "--timeout", s.timeout(checkTime).String())
}

// Run runs a command in an image. If that fails, the error is the last line of its log.
func (s ShortPods) Run(ctx context.Context, image string, command ...string) (err error) {
	suffix := "-" + rand.String(5)
	name, file := shortPodName+suffix, shortPodPrefix+suffix+".yaml"
	manifest, err := yaml.Marshal(shortPod(name, image, command))
	if err != nil {
		return err
	}
	if err := durable.WriteFile(s.Info.Path(file), manifest, 0o600); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Info.State().Remove(file)) }()
	ctx, cancel := context.WithTimeout(ctx, s.timeout(checkTime+startLimit))
	defer cancel()
	for retry.Sleep(ctx, s.timeout(time.Second)) == nil {
		if ended, failure := s.Runtime.Outcome(ctx, name); ended && failure != nil {
			return errors.New(strings.TrimPrefix(failure.Error(), "ctl: "))
		} else if ended {
			return nil
		}
	}
	return errNoStart
}

func (s ShortPods) timeout(d time.Duration) time.Duration { return s.Info.Cluster(s.Spec).Timeout(d) }

func shortPod(name, image string, command []string) corev1.Pod {
	return corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceSystem},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: new(int64(1)),
			EnableServiceLinks: new(false), Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Volumes: []corev1.Volume{
				{Name: "ctl", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: paths.Ctl}}},
			},
			Containers: []corev1.Container{{
				Name: name, Image: image, ImagePullPolicy: corev1.PullIfNotPresent, Command: command,
				VolumeMounts: []corev1.VolumeMount{{Name: "ctl", MountPath: "/ctl", ReadOnly: true}},
				SecurityContext: &corev1.SecurityContext{
					RunAsUser: new(int64(65534)), AllowPrivilegeEscalation: new(false),
					// CoreDNS's file has this capability, and can't be run without it.
					Capabilities: &corev1.Capabilities{
						Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"NET_BIND_SERVICE"},
					},
				},
			}},
		},
	}
}
