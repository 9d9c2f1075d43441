//go:build linux

package machine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"monok8s.io/monok8s/internal/cgroup"
)

// guardedScore is the OOM score that the kubelet gives the containers of critical and Guaranteed pods.
const guardedScore = -997

// container is one that the node may kill.
type container struct {
	groups         []cgroup.Group
	podUID         string
	pinned, excess int64
	// wholePod is true if it stands for a pod that has most of its memory in volumes, or shared in another way.
	wholePod bool
}

// containers leaves out those that the kubelet guards with a negative OOM score: the critical pods, the pods whose
// requests equal their limits, and the processes that hold a pod's namespaces. A pod's volumes in memory outlive its
// containers, so a pod counts even if none of them runs, and has then asked for nothing.
func (m *Memory) containers() (found []container) {
	pods := m.top().Child(cgroup.Pods)
	for _, pod := range slices.Concat(pods.Child("besteffort").Children(), pods.Child("burstable").Children()) {
		shared := pod.SharedMemory()
		whole := container{podUID: strings.TrimPrefix(pod.Name(), "pod"), pinned: shared, excess: shared, wholePod: true}
		guarded := false
		for _, group := range pod.Children() {
			score := m.oomScore(group)
			guarded = guarded || score == guardedScore
			if score <= 0 {
				continue
			}
			// The kubelet takes one point off 1000 for each thousandth of the machine's memory that is requested.
			requested, own := (1000-score)*m.Host.Size.Memory/1000, group.PinnedMemory()-group.SharedMemory()
			found = append(found, container{
				groups: []cgroup.Group{group}, podUID: whole.podUID, pinned: own, excess: own - requested,
			})
			whole.groups = append(whole.groups, group)
			whole.pinned, whole.excess = whole.pinned+own, whole.excess+own-requested
		}
		if !guarded && shared > whole.pinned/2 {
			found = append(found, whole)
		}
	}
	return found
}

// oomScore returns the score of a group's first process that is still there, or 0.
func (m *Memory) oomScore(group cgroup.Group) int64 {
	for _, pid := range group.Processes() {
		data, _ := os.ReadFile(m.Host.Path(fmt.Sprintf("/proc/%d/oom_score_adj", pid))) // No text is no number.
		if score, err := strconv.ParseInt(strings.TrimSpace(string(data)), 10, 64); err == nil {
			return score
		}
	}
	return 0
}

// emptyMemoryVolumes deletes the files in a pod's emptyDir volumes that are in memory. It leaves a volume in which
// something else is mounted, because that may hold data which outlives the pod.
func (m *Memory) emptyMemoryVolumes(podUID string) error {
	proc, err := procfs.NewFS(m.Host.Path("/proc"))
	if err != nil {
		return err
	}
	mounts, err := proc.GetMounts()
	for _, volume := range mounts {
		covers := func(other *procfs.MountInfo) bool {
			return other != volume && strings.HasPrefix(other.MountPoint+"/", volume.MountPoint+"/")
		}
		if path.Dir(volume.MountPoint) == podFolders+podUID+"/volumes/kubernetes.io~empty-dir" &&
			volume.FSType == "tmpfs" && !slices.ContainsFunc(mounts, covers) {
			err = errors.Join(err, emptyFolder(m.Host.Path(volume.MountPoint)))
		}
	}
	return err
}

// emptyFolder follows no link out of the folder.
func emptyFolder(name string) error {
	folder, err := os.OpenRoot(name)
	if err != nil {
		return err
	}
	defer folder.Close()
	entries, err := fs.ReadDir(folder.FS(), ".")
	for _, entry := range entries {
		err = errors.Join(err, folder.RemoveAll(entry.Name()))
	}
	return err
}
