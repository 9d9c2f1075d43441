package workload

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/readiness"
)

// restartAnnotation is on the pod template of a workload that was restarted for a changed ConfigMap or Secret.
const restartAnnotation = "monok8s.io/restarted-for"

// usersOf returns the workloads whose pods read one of the objects. Most read it only at their start, so a trial that
// left them running would commit a mistake that shows at the next reboot.
func (r *run) usersOf(ctx context.Context, changed []kube.Ref) (users []kube.Ref, err error) {
	if !slices.ContainsFunc(changed, func(ref kube.Ref) bool { return ref.Kind == "ConfigMap" || ref.Kind == "Secret" }) {
		return nil, nil
	}
	pods, err := r.client.AllPods(ctx)
	for i := range pods {
		owner := readiness.WorkloadOf(&pods[i])
		rollsOut := strings.HasPrefix(owner.APIVersion, "apps/") && owner.Kind != "ReplicaSet"
		reads := slices.ContainsFunc(settingsOf(&pods[i]), func(ref kube.Ref) bool { return includes(changed, ref) })
		if rollsOut && reads && !includes(users, owner) {
			users = append(users, owner)
		}
	}
	return users, err
}

// settingsOf returns the ConfigMaps and Secrets that a pod's containers read.
func settingsOf(pod *corev1.Pod) (refs []kube.Ref) {
	add := func(kind, name string) {
		refs = append(refs, kube.Ref{APIVersion: "v1", Kind: kind, Namespace: pod.Namespace, Name: name})
	}
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.ConfigMap != nil:
			add("ConfigMap", volume.ConfigMap.Name)
		case volume.Secret != nil:
			add("Secret", volume.Secret.SecretName)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.ConfigMap != nil {
					add("ConfigMap", source.ConfigMap.Name)
				} else if source.Secret != nil {
					add("Secret", source.Secret.Name)
				}
			}
		}
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, from := range container.EnvFrom {
			if from.ConfigMapRef != nil {
				add("ConfigMap", from.ConfigMapRef.Name)
			} else if from.SecretRef != nil {
				add("Secret", from.SecretRef.Name)
			}
		}
		for _, env := range container.Env {
			if from := env.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
				add("ConfigMap", from.ConfigMapKeyRef.Name)
			} else if from != nil && from.SecretKeyRef != nil {
				add("Secret", from.SecretKeyRef.Name)
			}
		}
	}
	return refs
}

// restart gives the workloads that read a changed object new pods. It rolls them out, once for each reason, unless a
// new pod couldn't start beside an old one.
func (r *run) restart(ctx context.Context, trial Trial, reason string) error {
	if len(trial.Restarted) == 0 {
		return nil
	}
	all, err := r.client.AllPods(ctx)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"spec": {"template": {"metadata": {"annotations": {%q: %q}}}}}`, restartAnnotation,
		reason)
	for _, ref := range trial.Restarted {
		pods := slices.DeleteFunc(slices.Clone(all), func(pod corev1.Pod) bool {
			return !same(readiness.WorkloadOf(&pod), ref)
		})
		if trial.InPlace || ref.Kind == "Deployment" && slices.ContainsFunc(pods, hasHostPort) {
			err = r.deletePods(ctx, pods)
		} else {
			err = r.client.MergePatch(ctx, ref, patch)
		}
		if err != nil {
			return fmt.Errorf("restarting %s: %w", ref, err)
		}
	}
	return nil
}

func hasHostPort(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
	})
}

func (r *run) deletePods(ctx context.Context, pods []corev1.Pod) error {
	for _, pod := range pods {
		ref := kube.Ref{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
		if err := r.client.Delete(ctx, ref, pod.UID); err != nil {
			return err
		}
	}
	return nil
}

// unstick deletes the pods that a failed trial has left in a StatefulSet. Its controller would wait for them to become
// ready before it replaced them.
func (r *run) unstick(ctx context.Context, ref kube.Ref) error {
	type statefulSet struct {
		Metadata metav1.ObjectMeta
		Status   struct {
			ObservedGeneration int64
			UpdateRevision     string
		}
	}
	set, err := kube.Read[statefulSet](ctx, r.client, ref)
	if set == nil {
		return err
	}
	pods, err := r.client.AllPods(ctx)
	for i := range pods {
		pod := &pods[i]
		switch {
		case !metav1.IsControlledBy(pod, &set.Metadata):
		case set.Status.ObservedGeneration < set.Metadata.Generation:
			return fmt.Errorf("the controller of %s has not seen its old template yet", ref)
		case !kube.IsReady(pod) && pod.Labels["controller-revision-hash"] != set.Status.UpdateRevision:
			if err := r.deletePods(ctx, pods[i:i+1]); err != nil {
				return err
			}
		}
	}
	return err
}
