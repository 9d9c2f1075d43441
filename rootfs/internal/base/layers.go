package base

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"monok8s.io/monok8s/rootfs/internal/tree"
)

// mergedDirs are links into /usr in every slot, even if the base has them as folders. So /bin/sh and /usr/bin/sh both
// exist, and tools from a system with a merged /usr work on a base without one, and the reverse.
var mergedDirs = []string{"/bin", "/sbin", "/lib", "/lib64"}

func emptyRoot() tree.Tree {
	root := tree.Tree{"/usr": tree.Dir(0o755)}
	for _, dir := range mergedDirs {
		root[dir] = tree.Link("usr" + dir)
	}
	return root
}

func inUsr(name string) string {
	for _, dir := range mergedDirs {
		if name == dir || strings.HasPrefix(name, dir+"/") {
			return "/usr" + name
		}
	}
	return name
}

// mergeUsr returns layer with mergedDirs moved into /usr, and with modes that
// don't depend on the umask of whoever unpacked it.
func mergeUsr(layer tree.Tree) tree.Tree {
	merged := tree.Tree{}
	for _, name := range layer.Names() {
		node, place := layer[name], inUsr(name)
		switch {
		case node.Link != "":
			target := path.Clean(node.Link)
			if !path.IsAbs(target) {
				target = path.Join(path.Dir(name), target)
			}
			if inUsr(target) == place {
				continue // After the merge, this link would point to itself.
			}
			if place != name && strings.Contains(node.Link, "/") || slices.Contains(mergedDirs, name) {
				node.Link = inUsr(target)
			}
		case node.Mode.IsDir():
			node = tree.Dir(0o755)
		case node.Mode&0o100 != 0:
			node.Mode = 0o755
		default:
			node.Mode = 0o644
		}
		// If a name is both inside and outside /usr, the one in /usr wins, as it does on PATH. But a real file always
		// wins over a link, which is usually one to BusyBox.
		if earlier, ok := merged[place]; !ok || earlier.Link != "" && !linksToBusyBox(node) || node.Link == "" {
			merged[place] = node
		}
	}
	return merged
}

func linksToBusyBox(node tree.Node) bool { return path.Base(node.Link) == "busybox" }

// applyLayer copies a layer over whole, and returns the paths that it wrote.
func applyLayer(whole, layer tree.Tree) ([]string, error) {
	layer = mergeUsr(layer)
	var places []string
	for _, name := range layer.Names() {
		node, place := layer[name], whole.Place(name)
		if old, ok := whole[place]; ok && (linksToBusyBox(node) || node.Link != "" && old.Mode.IsDir()) {
			continue
		}
		if err := whole.Put(place, node); err != nil {
			return nil, err
		}
		places = append(places, place)
	}
	for _, dir := range mergedDirs {
		if _, ok := whole["/usr"+dir]; !ok && dir != "/lib64" {
			whole["/usr"+dir] = tree.Dir(0o755)
		}
	}
	return places, nil
}

// applyTools applies a layer of tools, and makes each of its programs the one that PATH finds. It returns their
// names.
func applyTools(whole, layer tree.Tree) ([]string, error) {
	places, err := applyLayer(whole, layer)
	if err != nil {
		return nil, err
	}
	inRoot := func(place string) bool {
		return strings.HasPrefix(place, "/usr/") || strings.HasPrefix(place, "/etc/") || strings.HasPrefix(place, "/boot/")
	}
	if !slices.ContainsFunc(places, inRoot) {
		return nil, errors.New("it must be laid out like a root file system, with programs in a folder such as usr/bin")
	}
	var programs []string
	for i, dir := range toolDirs {
		for _, program := range places {
			name := path.Base(program)
			if path.Dir(program) != dir || slices.Contains(programs, name) || !isTool(whole, program) {
				continue
			}
			programs = append(programs, name)
			end, links := whole.Resolve(program)
			for _, earlier := range toolDirs[:i] {
				shadowing := whole.Place(path.Join(earlier, name))
				if _, ok := whole.Read(shadowing); ok && shadowing != end && !slices.Contains(links, shadowing) {
					whole[shadowing] = tree.Link(program)
				}
			}
		}
	}
	return programs, nil
}

var osReleaseID = regexp.MustCompile(`(?m)^ID=["']?([a-z0-9._-]{1,64})["']?\s*$`)

// unknownDistribution is the default ID that os-release(5) gives.
const unknownDistribution = "linux"

// distribution returns the ID in os-release.
func distribution(root tree.Tree) string {
	for _, name := range []string{"/etc/os-release", "/usr/lib/os-release"} {
		text, _ := root.Read(name)
		if id := osReleaseID.FindSubmatch(text); id != nil {
			return string(id[1])
		}
	}
	return unknownDistribution
}
