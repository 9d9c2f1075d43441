//go:build linux

package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/addons/storage"
	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/status"
)

// LocalStorage owns the folders of this node's volumes. On a control plane it also provisions the cluster's claims.
type LocalStorage struct {
	Host      *host.Host
	Agreement *Agreement
	Nodes     *kubeapi.Nodes
	Kernel    Kernel

	running group
	// note says why this node's new volumes have no enforced size, if they haven't.
	note atomic.Pointer[string]
}

// Start is the step that starts or stops the tasks. Volumes that exist keep working without them.
func (l *LocalStorage) Start(context.Context) error {
	h := l.Host
	l.running.stop(h)
	if !l.Agreement.Settings().LocalStorage {
		return h.Boot.Disk.CancelQuotas()
	}
	client, unlimited := l.Agreement.client(), l.running.own("the sizes of volumes")
	volumes := kube.NewInformer(client.Volumes(), &corev1.PersistentVolume{}, "")
	l.running.inform(h, "volumes", volumes)
	run := func(ctx context.Context) error { return l.syncFolders(ctx, volumes, unlimited) }
	err := l.running.follow(h, loop{name: "keeping this node's volumes", every: time.Minute, run: run}, volumes)
	if err != nil || h.IsWorker() {
		return err
	}
	claims := kube.NewInformer(client.Claims(""), &corev1.PersistentVolumeClaim{}, "")
	l.running.inform(h, "claims", claims)
	provisioner := storage.Provisioner{Client: client, FolderOn: l.folderOn}
	return l.running.follow(h, loop{name: "provisioning volumes", run: func(ctx context.Context) error {
		if !l.Nodes.IsFirstControlPlane() {
			return nil
		}
		err := provisioner.Sync(ctx, kube.Cached[*corev1.PersistentVolumeClaim](claims),
			kube.Cached[*corev1.PersistentVolume](volumes), l.Nodes.All())
		return faultOf(status.AreaStorage, true, "`kubectl describe pvc` shows the claims",
			slices.Sorted(slices.Values(linesOf(err))))
	}}, claims, volumes, l.Nodes.Informer())
}

func folderOf(spec v1alpha1.MonoKSConfigSpec) string {
	return cmp.Or(spec.Addons.LocalStoragePath, paths.Volumes)
}

func (l *LocalStorage) folderOn(ctx context.Context, node string) (string, error) {
	if node == l.Agreement.API.NodeName() {
		return folderOf(l.Host.Spec()), nil
	}
	configs, err := l.Agreement.client().Configs("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + node})
	if err != nil || len(configs.Items) == 0 {
		return "", cmp.Or(err, fmt.Errorf("%s has not published its MonoKSConfig", node))
	}
	return folderOf(configs.Items[0].Spec), nil
}

func (l *LocalStorage) syncFolders(ctx context.Context, informer cache.SharedIndexInformer, unlimitedFault string) error {
	h, spec := l.Host, l.Host.Spec()
	folders := storage.Folders{Root: h.Root, MountPoints: config.MountPoints(spec), Limit: l.Kernel.LimitFolder}
	folders.Restoring = h.Exists(paths.RestoreOrder)
	own := slices.DeleteFunc(kube.Cached[*corev1.PersistentVolume](informer), func(volume *corev1.PersistentVolume) bool {
		return storage.NodeOf(volume) != l.Agreement.API.NodeName()
	})
	slices.SortFunc(own, kube.ByName)
	outcome := folders.Sync(own)
	remedy, orderErr := l.prepareQuotas()
	var lines []string
	for _, volume := range outcome.Unlimited {
		lines = append(lines, "the size of "+storage.Describe(volume)+" is not enforced")
	}
	h.Tasks.Report(unlimitedFault, faultOf(status.AreaStorage, true, remedy, lines))
	if l.Kernel.CanLimitFolders(h.Path(cmp.Or(spec.Addons.LocalStoragePath, paths.State))) {
		remedy = ""
	}
	l.note.Store(&remedy)
	return cmp.Or(l.Nodes.SetOwnAnnotation(ctx, storage.NodeAnnotation, outcome.Report.Text()),
		faultOf(status.AreaStorage, false, "`kubectl get pv` lists the volumes", linesOf(errors.Join(outcome.Err, orderErr))))
}

// prepareQuotas asks for quotas on a data partition that has none. It returns what stands in the way of a folder that
// has no limit.
func (l *LocalStorage) prepareQuotas() (remedy string, err error) {
	switch h := l.Host; {
	case h.Hosted():
		return "its file system needs project quotas", nil
	case !h.Release.Quotas:
		return "this kernel has no quotas", nil
	case h.Boot.Disk.HasQuotas():
		return "its disk needs `tune2fs -O project -Q prjquota` while it is not mounted", nil
	case h.Updater().Trial():
		return "the data partition gets quotas after this trial, at a reboot", nil
	}
	if err = l.Host.Boot.Disk.OrderQuotas(); errors.Is(err, disk.ErrQuotasFailed) {
		return err.Error() + "; to try again, make room on it, turn localStorage off and on, and reboot", nil
	}
	return "the data partition gets quotas at the next reboot", err
}

// Status describes the service.
func (l *LocalStorage) Status() status.Addon {
	addon := status.Addon{Name: "localStorage", Area: status.AreaStorage, On: l.Agreement.Settings().LocalStorage}
	if note := l.note.Load(); addon.On && note != nil && *note != "" {
		addon.Note = "sizes are not enforced: " + *note
	}
	return addon
}
