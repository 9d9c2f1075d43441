package rootfs

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/buildinfo"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/rootfs/internal/base"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// mountPoints are covered by other file systems on a running node.
var mountPoints = slices.Concat(paths.Persistent, []string{paths.DataMount, "/dev", "/proc", "/run", "/sys", "/tmp"})

// addSystem adds ctl and the other files that a base needs to boot as a node.
func (b builder) addSystem(ctx context.Context, pruned base.Pruned, m manifest.Manifest) error {
	fmt.Fprintf(b.Log, "Building ctl %s\n", m.Version)
	ctl, err := b.payload.Ctl(ctx, buildinfo.Stamps(m.Version, m.Revision, m.BuildTime)...)
	if err != nil {
		return err
	}
	files := skeleton(m)
	files[paths.Ctl] = tree.Program(ctl)
	var early tree.Tree
	if !b.board.HostKernel {
		var inSlot tree.Tree
		if early, inSlot, err = driverFiles(b.board, pruned); err != nil {
			return err
		}
		maps.Copy(files, inSlot)
		if err := addLoader(pruned.Files, b.board); err != nil {
			return err
		}
	}
	initramfs, err := makeInitramfs(ctl, early)
	if err != nil {
		return err
	}
	files[paths.Initramfs] = tree.File(initramfs)
	return pruned.Files.Merge(files)
}

func skeleton(m manifest.Manifest) tree.Tree {
	files := accounts()
	standardDirs := []string{"/usr/local/bin", "/usr/local/sbin", "/usr/lib/modules"}
	for _, dir := range slices.Concat(mountPoints, paths.Roomy, standardDirs) {
		files[dir] = tree.Dir(0o755)
	}
	files["/root"] = tree.Dir(0o700)
	files["/tmp"] = tree.Dir(fs.ModeSticky | 0o777)
	files["/etc/mtab"] = tree.Link("../proc/self/mounts")
	files["/etc/hosts"] = lines("127.0.0.1 localhost", "::1 localhost")
	files["/etc/resolv.conf"] = lines()
	// The kernel runs these when a hypervisor or a thermal zone asks it to stop. Without them it cuts the power.
	for _, command := range []string{"poweroff", "reboot"} {
		files["/sbin/"+command] = tree.Program([]byte("#!/bin/sh\nexec " + paths.Ctl + " " + command + "\n"))
	}
	// Many charts mount these two.
	files["/etc/localtime"] = tree.File(utcZone())
	files["/etc/timezone"] = lines("Etc/UTC")
	files[osRelease] = lines(append([]string{"NAME=monok8s", "ID=monok8s", "ID_LIKE=" + m.Base},
		versionLines(m.Version)...)...)
	return files
}

const osRelease = "/etc/os-release"

// versionLines are the lines of os-release that have the release's version.
func versionLines(v version.Version) []string {
	return []string{"VERSION_ID=" + v.String(), fmt.Sprintf(`PRETTY_NAME="monok8s %s"`, v)}
}

// utcZone returns the zone UTC in the format of RFC 8536.
func utcZone() []byte {
	// A block has no transitions and no leap seconds, one type of local time, and four bytes of names.
	block := "TZif2" + strings.Repeat("\x00", 15+16) + "\x00\x00\x00\x01\x00\x00\x00\x04" +
		"\x00\x00\x00\x00\x00\x00" + "UTC\x00"
	return []byte(block + block + "\nUTC0\n")
}

// accounts returns the files that the C library needs to look up users and hosts, on a node or in a container.
func accounts() tree.Tree {
	return tree.Tree{
		"/etc/passwd": lines("root:*:0:0:root:/root:/bin/sh", "nobody:*:65534:65534:nobody:/:/bin/false"),
		"/etc/group":  lines("root:*:0:", "nogroup:*:65534:"),
		"/etc/nsswitch.conf": lines("passwd: files", "group: files", "hosts: files dns",
			"protocols: files", "services: files"),
	}
}

func lines(lines ...string) tree.Node {
	return tree.File([]byte(strings.Join(append(slices.Clip(lines), ""), "\n")))
}
