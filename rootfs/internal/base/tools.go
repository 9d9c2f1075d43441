package base

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

var (
	searchPath = strings.Split(paths.SearchPath, ":")
	// helperDirs are where packages keep the programs that only a runtime runs.
	helperDirs = []string{"/usr/libexec/crio", "/usr/lib/crio", "/usr/libexec/podman", "/usr/lib/podman"}
	toolDirs   = slices.Concat(searchPath, helperDirs)
)

const xtables = "xtables-nft-multi"

// multiCall are tools that are other names of one program. Install scripts
// would make these links, and might choose iptables' legacy backend.
var multiCall = map[string]string{
	"iptables": xtables, "iptables-restore": xtables, "iptables-save": xtables,
	"ip6tables": xtables, "ip6tables-restore": xtables, "ip6tables-save": xtables,
	"fsck.ext4": "e2fsck", "mkfs.ext4": "mke2fs",
}

// optionalFiles are files that a program reads if they are there, and can do without.
var optionalFiles = map[string][]string{
	xtables:     {"/etc/protocols", "/etc/services"},
	"mke2fs":    {"/etc/mke2fs.conf"},
	"mount.nfs": {"/etc/netconfig", "/etc/protocols", "/etc/services"},
	"iscsid":    {"/etc/iscsi/iscsid.conf"},
}

// protocols is used if the base has no /etc/protocols. Under glibc, nft needs that file for protocol names.
const protocols = "ip 0 IP\nicmp 1 ICMP\ntcp 6 TCP\nudp 17 UDP\nipv6 41 IPv6\nipv6-icmp 58 IPv6-ICMP\nsctp 132 SCTP\n"

// onlyBusyBox are the applets that no other program may replace. kmod can't read a slot's module index.
var onlyBusyBox = []string{"busybox", "modprobe"}

// Tools returns programs on the PATH of from, with all that they need to run.
func Tools(from tree.Tree, arch string, tools ...string) (tree.Tree, error) {
	c := newPruner(maps.Clone(from), arch)
	for _, tool := range tools {
		c.copyTool(tool)
	}
	return c.Files, c.err()
}

// HasTool reports whether root has the real program, and not just BusyBox's applet of that name.
func HasTool(root tree.Tree, name string) bool { return findTool(root, name) != "" }

func findTool(root tree.Tree, name string) string {
	for _, dir := range toolDirs {
		if program := path.Join(dir, name); isTool(root, program) {
			return program
		}
	}
	return ""
}

// isTool reports whether a program exists and is not BusyBox. It checks the content, because an applet may be a hard
// link.
func isTool(root tree.Tree, program string) bool {
	data, ok := root.Read(program)
	return ok && applets(data) == nil
}

// applets reads BusyBox's table of names, since a program for another
// architecture can't be asked. The table is sorted, and starts with "[".
func applets(program []byte) (names []string) {
	if !bytes.Contains(program, []byte("BusyBox v")) {
		return nil
	}
	// The start of the table also appears among the shell's built-ins, so take the longest match.
	for _, rest := range bytes.Split(program, []byte("[\x00[[\x00"))[1:] {
		table := []string{"[["}
		for name := range bytes.SplitSeq(rest, []byte{0}) {
			if string(name) <= table[len(table)-1] {
				break
			}
			table = append(table, string(name))
		}
		if len(table) > len(names) {
			names = table
		}
	}
	return names
}

// copyPrograms copies the tools and applets. An applet comes from BusyBox unless the user gave the real program.
func (c *pruner) copyPrograms(n Needs, fromUser []string) {
	tools := slices.Clone(n.Tools)
	for _, group := range n.ToolGroups {
		if HasTool(c.whole, group[0]) {
			tools = append(tools, group...)
		}
	}
	for _, tool := range tools {
		c.copyTool(tool)
	}
	busybox, has := c.findBusyBox()
	for _, name := range slices.Concat(n.Applets, n.OptionalApplets) {
		replaceable := !slices.Contains(onlyBusyBox, name)
		switch {
		case slices.Contains(tools, name):
		case slices.Contains(has, name) && (!replaceable || !slices.Contains(fromUser, name)):
			c.copyAs(appletPlace(name), busybox)
		case replaceable && HasTool(c.whole, name):
			c.copyTool(name)
		case !slices.Contains(n.Applets, name):
		case busybox == "":
			c.problem("no program busybox, for %s", name)
		default:
			c.problem("no applet %s in BusyBox", name)
		}
	}
}

func appletPlace(name string) string {
	if name == "modprobe" {
		return "/usr/sbin/modprobe" // The kernel runs /sbin/modprobe.
	}
	return "/usr/bin/" + name
}

func (c *pruner) findBusyBox() (program string, has []string) {
	for _, dir := range searchPath {
		data, _ := c.whole.Read(path.Join(dir, "busybox"))
		if has = applets(data); has != nil {
			return path.Join(dir, "busybox"), append(has, "busybox")
		}
	}
	return "", nil
}

func (c *pruner) copyTool(tool string) {
	name := tool
	if program, ok := multiCall[tool]; ok {
		name = program
	}
	program := findTool(c.whole, name)
	if program == "" {
		c.problem("no program %s%s", name, c.missingToolHint(name))
		return
	}
	dir := path.Dir(program)
	if slices.Contains(helperDirs, dir) {
		dir = "/usr/bin"
	}
	c.copyAs(path.Join(dir, tool), program)
	for _, file := range optionalFiles[name] {
		if data, ok := c.whole.Read(file); ok {
			c.check(c.Files.Put(file, tree.File(data)))
		} else if file == "/etc/protocols" {
			c.check(c.Files.Put(file, tree.File([]byte(protocols))))
		}
	}
}

func (c *pruner) missingToolHint(name string) string {
	if name == xtables {
		return " (iptables, with the nftables backend)"
	}
	if _, has := c.findBusyBox(); slices.Contains(has, name) {
		return " (BusyBox's is not enough)"
	}
	return ""
}

// copyAs copies a program, with a link to it at name.
func (c *pruner) copyAs(name, program string) {
	c.copyProgram(program)
	end, links := c.whole.Resolve(program)
	if place := c.whole.Place(name); place != end && !slices.Contains(links, place) {
		target := c.whole.Place(program)
		if path.Dir(target) == path.Dir(place) {
			target = path.Base(target)
		}
		c.check(c.whole.Put(place, tree.Link(target)))
	}
	c.check(c.Files.Copy(c.whole, name))
}
