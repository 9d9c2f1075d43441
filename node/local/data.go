//go:build linux

package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/netcfg"
)

// Entry is a file or folder on the data partition, by the path that the node and its pods use.
type Entry struct {
	Path string `json:"path"`
	// Bytes is the room that it takes on the disk, with all that is in it.
	Bytes int64 `json:"bytes"`
}

// ownData is what the node can't do without, or what the kubelet and the runtime must clean up themselves.
var ownData = []string{
	paths.State, paths.Logs, paths.Kubernetes, paths.CNIState, path.Dir(paths.Config), netcfg.PodNetworkFile,
	state.EtcdDir, state.KubeletDir, "/var/lib/containerd", "/var/run", "/var/lock",
}

// openData returns the data partition. Through it, no link or mount leads anywhere else.
func (n Node) openData() (*os.Root, error) {
	info, err := n.running()
	if err != nil {
		return nil, err
	}
	if info.Hosted() {
		return nil, errors.New("under another init there is no data partition; use the system's own tools")
	}
	return os.OpenRoot(info.Path(paths.DataMount))
}

// locate returns the name within the data partition of a path on the node.
func locate(data *os.Root, given string) (string, error) {
	if !path.IsAbs(given) {
		return "", fmt.Errorf("%q is not a whole path, such as /var/lib/app", given)
	}
	name := cmp.Or(path.Clean(given)[1:], ".")
	if _, err := data.Lstat(name); err != nil {
		return "", fmt.Errorf("%q is not on the data partition; `ctl data usage` lists what is", given)
	}
	// A link on the way could give one of the node's own folders another name.
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if info, err := data.Lstat(dir); err != nil || !info.IsDir() {
			return "", fmt.Errorf("%q leads through the link %q; name the file itself", given, "/"+dir)
		}
	}
	return name, nil
}

// DataUsage returns what is in a folder of the data partition, the largest first. For a file it returns that file.
func (n Node) DataUsage(ctx context.Context, folder string) ([]Entry, error) {
	data, err := n.openData()
	if err != nil {
		return nil, err
	}
	defer data.Close()
	name, err := locate(data, folder)
	if err != nil {
		return nil, err
	}
	entries := []Entry{}
	children, err := fs.ReadDir(data.FS(), name)
	if errors.Is(err, syscall.ENOTDIR) {
		return append(entries, measure(ctx, data, name)), nil
	}
	for _, child := range children {
		entries = append(entries, measure(ctx, data, path.Join(name, child.Name())))
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return entries, cmp.Or(err, ctx.Err())
}

// measure leaves out what disappears meanwhile. It doesn't use io/fs, which refuses names that are not UTF-8.
func measure(ctx context.Context, data *os.Root, name string) Entry {
	entry := Entry{Path: "/" + name}
	info, err := data.Lstat(name)
	if err != nil || ctx.Err() != nil {
		return entry
	}
	entry.Bytes = info.Sys().(*syscall.Stat_t).Blocks * 512
	if !info.IsDir() {
		return entry
	}
	if dir, err := data.Open(name); err == nil {
		children, _ := dir.Readdirnames(0) // The names that were read still count.
		dir.Close()
		for _, child := range children {
			entry.Bytes += measure(ctx, data, path.Join(name, child)).Bytes
		}
	}
	return entry
}

// DeleteData deletes files and folders of the data partition, and returns what they took. If it refuses one, it deletes
// none.
func (n Node) DeleteData(ctx context.Context, given []string) (deleted []Entry, err error) {
	data, err := n.openData()
	if err != nil {
		return nil, err
	}
	defer data.Close()
	inForce, err := n.Config()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, one := range given {
		name, err := locate(data, one)
		if err == nil {
			err = checkDeletable(path.Clean(one), slices.Concat(paths.Persistent, inForce.Spec.WritablePaths))
		}
		if err != nil {
			return nil, fmt.Errorf("%w; nothing was deleted", err)
		}
		names = append(names, name)
	}
	for _, name := range names {
		entry := measure(ctx, data, name)
		if ctx.Err() != nil {
			return deleted, ctx.Err()
		}
		if err := data.RemoveAll(name); err != nil {
			return deleted, err
		}
		deleted = append(deleted, entry)
	}
	return deleted, nil
}

func checkDeletable(target string, mountPoints []string) error {
	within := func(inner, outer string) bool { return outer == "/" || strings.HasPrefix(inner+"/", outer+"/") }
	for _, own := range ownData {
		if within(target, own) {
			return fmt.Errorf("%q is the node's own; the kubelet removes unused images, and the files of deleted pods", target)
		} else if within(own, target) {
			return fmt.Errorf("%q holds %s, which is the node's own", target, own)
		}
	}
	for _, mountPoint := range mountPoints {
		if within(mountPoint, target) {
			return fmt.Errorf("%q is mounted on the node; name what is in %s", target, mountPoint)
		}
	}
	return nil
}
