//go:build linux

package local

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

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/status/doctor"
)

func examineDisk(ctx context.Context, info host.Info) doctor.Disk {
	var stat unix.Statfs_t
	switch err := unix.Statfs(info.Path(paths.State), &stat); {
	case info.Boot.DataError != "":
		return doctor.Disk{Unusable: "is not mounted: " + info.Boot.DataError}
	case err != nil:
		return doctor.Disk{Unusable: "can't be read: " + err.Error()}
	case stat.Flags&unix.ST_RDONLY != 0:
		return doctor.Disk{Unusable: "has become read-only after an error; see `ctl logs kernel`"}
	}
	d := doctor.Disk{
		Size: int64(stat.Blocks) * stat.Bsize, Free: int64(stat.Bavail) * stat.Bsize,
		NoInodes: stat.Files > 0 && stat.Ffree == 0,
	}
	if d.Short() {
		ctx, cancel := context.WithTimeout(ctx, 2*probeTimeout)
		defer cancel()
		if info.Exists(paths.BootRecord) {
			d.Largest = largestFolders(ctx, info.Path(paths.DataMount), "/")
		} else {
			d.Largest = largestFolders(ctx, info.Root, "/var")
		}
	}
	return d
}

// largestFolders names the three largest of the folders that are three levels below root. It looks only in the folder
// below, and counts what it has seen when ctx ends.
func largestFolders(ctx context.Context, root, below string) string {
	sizes := map[string]int64{}
	_ = filepath.WalkDir(filepath.Join(root, below), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // What can't be read is left out.
		}
		if info, err := entry.Info(); err == nil {
			parts := strings.SplitN(filepath.Join("/", strings.TrimPrefix(path, root)), "/", 5)
			sizes[strings.Join(parts[:min(len(parts), 4)], "/")] += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return ctx.Err()
	})
	names := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
	names = names[:min(len(names), 3)]
	for i, name := range names {
		names[i] = fmt.Sprintf("%s (%s)", name, text.Bytes(sizes[name]))
	}
	return strings.Join(names, ", ")
}
