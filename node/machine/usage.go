//go:build linux

package machine

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/status/hardware"
)

const (
	usageEvery = 5 * time.Second
	// Finding the largest folders reads every inode, so it is limited, and repeated only after a change or this long.
	walkTime, walkEvery = 20 * time.Second, time.Hour
)

// UsageCalls is what Usage needs of Linux.
type UsageCalls interface {
	Space(dir string) (hardware.Space, error)
}

// Usage watches the room on the data partition, and the wear of the machine's flash.
type Usage struct {
	Host  *host.Host
	Linux UsageCalls

	// These are of the last search for the largest folders.
	largest  string
	walkedAt time.Time
	then     hardware.Space
}

// Watch starts the tasks that report a disk that is filling, broken or worn.
func (u *Usage) Watch() {
	if u.Host.Boot.DataError == "" { // Otherwise a boot step says what is wrong.
		u.Host.Tasks.StartLoop(tasks.Loop{
			Name: "the data partition", Run: u.checkSpace, StartNow: true, Every: usageEvery, Retry: retry.Every(usageEvery),
		})
	}
	u.Host.Tasks.StartLoop(tasks.Loop{
		Name: "the flash", Run: u.checkWear, StartNow: true, Every: time.Hour, Retry: retry.Every(time.Hour),
	})
}

func (u *Usage) checkSpace(ctx context.Context) error {
	space, err := u.Linux.Space(u.Host.Path(paths.State))
	if err != nil {
		return err
	}
	moved := max(space.Free-u.then.Free, u.then.Free-space.Free) > space.Size/100 ||
		space.ShortOfInodes() != u.then.ShortOfInodes()
	if space.Short() && (moved || time.Since(u.walkedAt) > walkEvery) {
		u.largest, u.walkedAt, u.then = LargestFolders(ctx, u.Host.Info, space), time.Now(), space
	}
	if fault, found := space.Fault(u.largest); found {
		return fault
	}
	return nil
}

func (u *Usage) checkWear(context.Context) error {
	for _, disk := range hardware.Disks(u.Host.Root) {
		if disk.Wear != nil && *disk.Wear >= hardware.WornOut {
			return status.Fault{
				Area: status.AreaDisk, Warning: true,
				Detail: fmt.Sprintf("%s has used about %.0f%% of its rated life", disk.Name, *disk.Wear*100),
				Advice: "copy a backup off the node, and replace the disk or the board",
			}
		}
	}
	return nil
}

// LargestFolders names what takes the most room on the data partition.
func LargestFolders(ctx context.Context, info host.Info, space hardware.Space) string {
	ctx, cancel := context.WithTimeout(ctx, walkTime)
	defer cancel()
	if info.Hosted() {
		return largestFolders(ctx, info.Root, "/var", space.ShortOfInodes())
	}
	return largestFolders(ctx, info.Path(paths.DataMount), "/", space.ShortOfInodes())
}

// largestFolders names the three largest of the folders that are three levels below root. A pod's folder counts by
// itself. It looks only in the folder below, and counts what it has seen when ctx ends.
func largestFolders(ctx context.Context, root, below string, byCount bool) string {
	sizes := map[string]int64{}
	_ = filepath.WalkDir(filepath.Join(root, below), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // What can't be read is left out.
		}
		if name := filepath.Join("/", strings.TrimPrefix(path, root)); byCount {
			sizes[ownerOf(filepath.Dir(name))]++
		} else if info, err := entry.Info(); err == nil {
			sizes[ownerOf(name)] += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return ctx.Err()
	})
	names := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
	names = names[:min(len(names), 3)]
	for i, name := range names {
		size := text.Bytes(sizes[name]).String()
		if byCount {
			size = fmt.Sprint(sizes[name], " files")
		}
		names[i] = fmt.Sprintf("%s (%s)", describeFolder(root, name), size)
	}
	return strings.Join(names, ", ")
}

// podFolders has a folder for each pod, named by its UID, with its emptyDir volumes.
const podFolders = "/var/lib/kubelet/pods/"

// ownerOf returns the folder under which a file is counted.
func ownerOf(path string) string {
	depth := 3
	if strings.HasPrefix(path, podFolders) {
		depth = 5
	}
	parts := strings.SplitN(path, "/", depth+2)
	return strings.Join(parts[:min(len(parts), depth+1)], "/")
}

// describeFolder gives a pod's folder the pod's name.
func describeFolder(root, folder string) string {
	if uid, found := strings.CutPrefix(folder, podFolders); found {
		if name := podNames(root)[uid]; name != "" {
			return "the pod " + name
		}
	}
	return folder
}
