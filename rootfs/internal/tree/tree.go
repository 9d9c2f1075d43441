// Package tree holds a root file system in memory. That needs no privileges, and keeps the build machine's owner,
// umask and clock out of the result.
package tree

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// Node is a file, a folder or a symbolic link. All belong to root.
type Node struct {
	Mode fs.FileMode
	Data []byte
	Link string
	// Capabilities is the value of a file's security.capability attribute.
	Capabilities string
}

// File returns a file that all may read.
func File(data []byte) Node { return Node{Mode: 0o644, Data: data} }

// Program returns a file that all may run.
func Program(data []byte) Node { return Node{Mode: 0o755, Data: data} }

// Dir returns a folder.
func Dir(perm fs.FileMode) Node { return Node{Mode: fs.ModeDir | perm} }

// Link returns a symbolic link.
func Link(target string) Node { return Node{Mode: fs.ModeSymlink | 0o777, Link: target} }

// Tree maps absolute paths, with no links along them, to nodes. The root itself is implied.
type Tree map[string]Node

// Names returns every path, each folder before its content.
func (t Tree) Names() []string { return slices.Sorted(maps.Keys(t)) }

// Glob returns the paths that match a pattern of path.Match, in order.
func (t Tree) Glob(pattern string) []string {
	var names []string
	for name := range t {
		if ok, _ := path.Match(pattern, name); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Resolve returns where name leads, whether or not anything is there, and the
// links on the way. A loop of links leads to one of them.
func (t Tree) Resolve(name string) (end string, links []string) {
	const maxLinks = 40 // as Linux
	end = "/"
	for rest := strings.Split(name, "/"); len(rest) > 0; {
		end, rest = path.Join(end, rest[0]), rest[1:]
		target := t[end].Link
		if target == "" {
			continue
		}
		links = append(links, end)
		if len(links) > maxLinks {
			break
		}
		if end = path.Dir(end); path.IsAbs(target) {
			end = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return end, links
}

// Read returns the content of the file that name leads to.
func (t Tree) Read(name string) ([]byte, bool) {
	end, _ := t.Resolve(name)
	node, ok := t[end]
	return node.Data, ok && node.Mode.IsRegular()
}

// Place returns the path at which Put would put name.
func (t Tree) Place(name string) string {
	name = path.Clean("/" + name)
	dir, _ := t.Resolve(path.Dir(name))
	return path.Join(dir, path.Base(name))
}

// Put adds a node and the folders that it needs. It replaces a file or a link.
// A folder that is there already, or a link to one, stays as it is.
func (t Tree) Put(name string, node Node) error {
	name = t.Place(name)
	if node.Mode.IsDir() {
		if end, _ := t.Resolve(name); t.isDir(end) {
			return nil
		}
	} else if t.isDir(name) {
		return fmt.Errorf("%s is a folder, which a file or link can't replace", name)
	}
	for dir := path.Dir(name); !t.isDir(dir); dir = path.Dir(dir) {
		if _, taken := t[dir]; taken {
			return fmt.Errorf("%s: %s is not a folder", name, dir)
		}
		t[dir] = Dir(0o755)
	}
	t[name] = node
	return nil
}

func (t Tree) isDir(name string) bool { return name == "/" || t[name].Mode.IsDir() }

// Remove removes a node and all that is below it.
func (t Tree) Remove(name string) {
	name = t.Place(name)
	maps.DeleteFunc(t, func(other string, _ Node) bool { return other == name || strings.HasPrefix(other, name+"/") })
}

// Merge puts each node of other, whose paths may lead through links and lack their folders.
func (t Tree) Merge(other Tree) error {
	for _, name := range other.Names() {
		if err := t.Put(name, other[name]); err != nil {
			return err
		}
	}
	return nil
}

// Copy copies the node that name leads to in from, and the links on the way.
func (t Tree) Copy(from Tree, name string) error {
	end, links := from.Resolve(name)
	if node, ok := from[end]; !ok || node.Link != "" {
		return fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	for _, name := range append(links, end) {
		if err := t.Put(name, from[name]); err != nil {
			return err
		}
	}
	return nil
}
