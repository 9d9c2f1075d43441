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

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/status/hardware"
)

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
