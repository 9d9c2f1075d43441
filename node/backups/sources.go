//go:build linux

package backups

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/addons/storage"
	"monok8s.io/monok8s/backup/repository"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/host"
)

// group is the sources that are saved as of one instant: the volumes of a namespace, or one folder.
type group struct {
	sources []*source
	hooks   []hook
}

type source struct {
	repository.Source
	// hooked is true if a pod's hooks stand in for the pause.
	hooked bool
}

type findings struct {
	series, clusterID string
	groups            []*group
}

func (j Job) look(ctx context.Context) (found findings, err error) {
	ctx, cancel := context.WithTimeout(ctx, j.Cluster.Timeout(host.CallTimeout))
	defer cancel()
	name := j.Cluster.Spec.NodeName
	node, err := j.Client.Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return found, err
	}
	// A box that is installed afresh or restored has another series, so its backups never push out those of the old one.
	found.series = fmt.Sprintf("%s-%.4x", name, sha256.Sum256([]byte(string(node.UID)+j.Info.State().Journal().InstallID())))
	if j.WithEtcd {
		system, err := j.Client.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
		if err != nil {
			return found, err
		}
		found.clusterID = string(system.UID)
	}
	volumes, err := j.ownVolumes(ctx)
	if err != nil {
		return found, err
	}
	pods, err := j.Client.PodsOn(ctx, name)
	found.groups = groupVolumes(volumes, pods)
	for _, folder := range j.Config.Spec.Backup.Paths {
		one := &source{Source: repository.Source{Kind: repository.Folder, Name: folder, Path: folder}}
		found.groups = append(found.groups, &group{sources: []*source{one}})
	}
	for _, g := range found.groups {
		for _, s := range g.sources {
			// The cover of an absent disk is empty, and must not be saved in the disk's place.
			if err := unix.Access(j.Info.Path(s.Path), unix.W_OK); errors.Is(err, unix.EROFS) && isEmpty(j.Info.Path(s.Path)) {
				s.Error = "its disk is absent"
			}
		}
	}
	return found, err
}

func isEmpty(dir string) bool {
	entries, _ := os.ReadDir(dir) // A missing folder is empty.
	return !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() != "lost+found" })
}

// ownVolumes returns the volumes that have had a folder on this node, the oldest first.
func (j Job) ownVolumes(ctx context.Context) (own []*corev1.PersistentVolume, err error) {
	list, err := j.Client.Volumes().List(ctx, metav1.ListOptions{})
	folder := j.Info.Path(cmp.Or(j.Config.Spec.Addons.LocalStoragePath, paths.Volumes))
	if left, _ := filepath.Glob(folder + "/pvc-*"); apierrors.IsForbidden(err) && left == nil { // localStorage is off.
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for i := range list.Items {
		volume := &list.Items[i]
		if storage.NodeOf(volume) == j.Cluster.Spec.NodeName && !storage.IsDue(volume) &&
			(storage.HasHadFolder(volume) || j.Info.Exists(volume.Spec.Local.Path)) {
			own = append(own, volume)
		}
	}
	slices.SortFunc(own, kube.OldestFirst)
	return own, nil
}

// claimOf returns the name of a volume's claim, or the volume's own name if it has none.
func claimOf(volume *corev1.PersistentVolume) cache.ObjectName {
	if claim := volume.Spec.ClaimRef; claim != nil {
		return cache.NewObjectName(claim.Namespace, claim.Name)
	}
	return cache.NewObjectName("", volume.Name)
}

func uses(pod *corev1.Pod, claim cache.ObjectName) bool {
	isClaim := func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name ||
			v.Ephemeral != nil && pod.Name+"-"+v.Name == claim.Name
	}
	return pod.Namespace == claim.Namespace && !kube.HasEnded(pod) && slices.ContainsFunc(pod.Spec.Volumes, isClaim)
}

func groupVolumes(volumes []*corev1.PersistentVolume, pods []corev1.Pod) (groups []*group) {
	byNamespace := map[string]*group{}
	for _, volume := range volumes {
		claim := claimOf(volume)
		g := byNamespace[claim.Namespace]
		if g == nil {
			g = new(group)
			byNamespace[claim.Namespace], groups = g, append(groups, g)
		}
		s := &source{Source: repository.Source{Kind: repository.Volume, Name: claim.String(), Path: volume.Spec.Local.Path}}
		g.sources = append(g.sources, s)
		for i := range pods {
			if !uses(&pods[i], claim) {
				continue
			}
			h, err := hookOf(&pods[i])
			if err != nil {
				s.Error = err.Error()
			} else if h != nil {
				s.hooked = true
				if !slices.ContainsFunc(g.hooks, func(other hook) bool { return other.pod == h.pod }) {
					g.hooks = append(g.hooks, *h)
				}
			}
		}
	}
	return groups
}
