//go:build linux

package kubeapi

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

// FollowRecord starts a loop that gets a record's value whenever that changes. It sets the loop's Run and Wake. While
// the node can't read the record, the loop waits.
func FollowRecord[T any](
	h *host.Host, client *kube.Client, record kube.Record[T], loop tasks.Loop, work func(context.Context, T) error,
) error {
	informer := kube.NewInformer(client.ConfigMaps(metav1.NamespaceSystem), &corev1.ConfigMap{}, "metadata.name="+record.Name)
	changed, err := kube.Changes(informer)
	if err != nil {
		return err
	}
	RunInformer(h.Tasks, "watching the ConfigMap "+record.Name, informer)
	loop.Wake, loop.StartNow, loop.Downtime = changed, true, h.Updater().HandingOver
	loop.Run = func(ctx context.Context) error {
		if !cache.WaitFor(ctx, "", informer.HasSyncedChecker()) {
			return ctx.Err()
		}
		live, _ := kube.Lookup[*corev1.ConfigMap](informer, metav1.NamespaceSystem, record.Name)
		value, err := record.In(live)
		if err != nil {
			return status.Fault{
				Area: status.AreaCluster, Detail: err.Error(),
				Advice: "upgrade this node, or if the ConfigMap is damaged, delete it; " +
					"a control plane then writes its own copy",
			}
		}
		return work(ctx, value)
	}
	h.Tasks.StartLoop(loop)
	return nil
}
