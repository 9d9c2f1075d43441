package base

import (
	"debug/elf"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/rootfs/internal/tree"
)

func TestGlibcToolsOverAMuslBase(t *testing.T) {
	root := splitMusl(t, tree.Tree{
		"/sbin/e2fsck": muslProgram("libz.so.1"), "/sbin/mount": tree.Link("../bin/busybox"),
		"/usr/local/bin/crun": muslProgram(""),
	})
	mount, ip, crun := glibcProgram("libz.so.1"), glibcProgram("libz.so.1 libc.so.6"), glibcProgram("")
	tools := mergedGlibc(t, tree.Tree{
		"/usr/bin/mount": mount, "/usr/local/bin/ip": ip, "/usr/bin/crun": crun, "/usr/sbin/modprobe": glibcProgram("libkmod.so.2"),
		"/usr/sbin/e2fsck": tree.Link("/bin/busybox"), multiarch + "libz.so.1": library("libc.so.6"),
		multiarch + "libunused.so": library(""),
	})
	c := mustPrune(t, root, parts{tools: []*input{tools}}, needing("mount", "fsck.ext4", "crun"))

	assert.Equal(t, "alpine", c.Name)
	for name, want := range map[string]tree.Node{
		"mount": mount, "ip": ip, "crun": crun, "fsck.ext4": root["/sbin/e2fsck"], "sh": root["/bin/busybox"],
	} {
		var found []byte
		for _, dir := range searchPath {
			if found == nil {
				found = contentOf(c.Files, dir+"/"+name)
			}
		}
		assert.Equal(t, want.Data, found, name)
	}
	for _, name := range []string{muslLoader, glibcLoader, "/lib/libz.so.1", multiarch + "libz.so.1", "/bin/sh", CABundle} {
		assert.NotEmpty(t, contentOf(c.Files, name), name)
	}
	assert.Equal(t, root["/bin/busybox"].Data, contentOf(c.Files, "/sbin/modprobe"))
	assert.NotContains(t, c.Files, multiarch+"libunused.so")
}

func TestEachLoaderHasItsOwnRules(t *testing.T) {
	withPath := func(loader, rpath, runpath, needs string) tree.Node {
		return fakeELF{loader: loader, needs: needs, rpath: rpath, runpath: runpath}.node()
	}
	aNeedsB := tree.Tree{"/own/liba.so": library("libb.so"), "/own/libb.so": library("")}
	for name, test := range map[string]struct {
		program tree.Node
		files   tree.Tree
		problem string
	}{
		"musl looks in /usr/local/lib": {muslProgram("liba.so"), tree.Tree{"/usr/local/lib/liba.so": library("")}, ""},
		"glibc doesn't": {
			glibcProgram("liba.so"), tree.Tree{"/usr/local/lib/liba.so": library("")},
			"no library liba.so (glibc), which /usr/bin/tool needs",
		},
		"musl has no multiarch": {
			muslProgram("liba.so"), tree.Tree{multiarch + "liba.so": library("")}, "no library liba.so (musl)",
		},
		"musl is its own libm": {muslProgram("libm.so.6"), nil, ""},
		"musl's path file": {
			muslProgram("liba.so"),
			tree.Tree{"/etc/ld-musl-aarch64.path": textFile("/x:/y\n/opt/a\n"), "/opt/a/liba.so": library("")}, "",
		},
		"which replaces its folders": {
			muslProgram("libz.so.1"), tree.Tree{"/etc/ld-musl-aarch64.path": textFile("/opt/a")}, "no library libz.so.1",
		},
		"origin": {
			withPath(glibcLoader, "", "$ORIGIN/../own", "liba.so"), tree.Tree{"/usr/own/liba.so": library("")}, "",
		},
		"rpath is passed on": {withPath(glibcLoader, "/own", "", "liba.so"), aNeedsB, ""},
		"runpath is by musl": {withPath(muslLoader, "", "/own", "liba.so"), aNeedsB, ""},
		"but not by glibc": {
			withPath(glibcLoader, "", "/own", "liba.so"), aNeedsB, "no library libb.so (glibc), which /own/liba.so needs",
		},
		"what is loaded serves all": {withPath(glibcLoader, "", "/own", "liba.so libb.so"), aNeedsB, ""},
		"the other libc's library":  {glibcProgram("libz.so.1"), nil, "/usr/lib/libz.so.1 is built for musl"},
		"no loader":                 {withPath("/lib/ld-other.so", "", "", ""), nil, "no loader /lib/ld-other.so"},
		"another architecture": {
			fakeELF{machine: elf.EM_X86_64}.node(), nil, "/usr/bin/tool is built for amd64, and the board is arm64",
		},
		"a script":             {textFile("#!/opt/perl -w\n"), tree.Tree{"/opt/perl": muslProgram("")}, ""},
		"a script for BusyBox": {textFile("#!/bin/sh\n"), nil, ""},
		"no interpreter":       {textFile("#!/bin/bash\n"), nil, "no interpreter /bin/bash, which /usr/bin/tool needs"},
		"no program at all":    {textFile("404 Not Found"), nil, "/usr/bin/tool is not a usable program"},
	} {
		t.Run(name, func(t *testing.T) {
			tools := mergedGlibc(t, tree.Tree{"/usr/bin/tool": test.program})
			c, err := prune(splitMusl(t, test.files), parts{tools: []*input{tools}}, needing("tool"))
			if test.problem != "" {
				assert.ErrorContains(t, err, test.problem)
				return
			}
			require.NoError(t, err)
			assert.Subset(t, c.Files.Names(), test.files.Names())
			assert.EqualValues(t, 0o755, c.Files["/usr/bin/tool"].Mode)
		})
	}
}

func TestIptablesCanBeTakenAgainFromThePrunedBaseOfEitherLibc(t *testing.T) {
	root := splitMusl(t, tree.Tree{
		"/sbin/" + xtables: muslProgram("libxtables.so.12"), "/sbin/iptables": tree.Link("xtables-legacy-multi"),
		"/usr/lib/libxtables.so.12": library(muslLibc), "/usr/lib/xtables/libxt_mark.so": library("libz.so.1"),
	})
	tools := mergedGlibc(t, tree.Tree{
		"/usr/sbin/" + xtables:         glibcProgram("libxtables.so.12"),
		multiarch + "libxtables.so.12": library("libc.so.6"), multiarch + "xtables/libxt_mark.so": library("libc.so.6"),
	})
	for _, test := range []struct {
		tools     []*input
		has       []string
		extension string
	}{
		{nil, []string{muslLoader, "/lib/libz.so.1"}, "/usr/lib/xtables/libxt_mark.so"},
		{[]*input{tools}, []string{glibcLoader}, multiarch + "xtables/libxt_mark.so"},
	} {
		image, err := Tools(mustPrune(t, root, parts{tools: test.tools}, needing("iptables")).Files, "arm64", "iptables")
		require.NoError(t, err)
		for _, name := range append(test.has, test.extension, "/usr/sbin/iptables", "/etc/protocols") {
			assert.NotEmpty(t, contentOf(image, name), name)
		}
		assert.Equal(t, xtables, image["/usr/sbin/iptables"].Link)
		assert.NotContains(t, image, "/usr/bin/busybox")
	}
}

func TestToolGroupIsTakenOnlyWithItsFirstTool(t *testing.T) {
	n := needing()
	n.ToolGroups = [][]string{{"crio", "conmon"}}
	conmon := tree.Tree{"/usr/libexec/podman/conmon": muslProgram("")}
	assert.False(t, HasTool(mustPrune(t, splitMusl(t, conmon), parts{}, n).Files, "conmon"))

	_, err := prune(splitMusl(t, tree.Tree{"/usr/bin/crio": muslProgram("")}), parts{}, n)
	assert.ErrorContains(t, err, "no program conmon")

	conmon["/usr/bin/crio"] = muslProgram("")
	assert.NotEmpty(t, contentOf(mustPrune(t, splitMusl(t, conmon), parts{}, n).Files, "/usr/bin/conmon"))
}

func TestCertificatesInPiecesAreBundled(t *testing.T) {
	root := splitMusl(t, tree.Tree{
		CABundle: textFile(""), "/usr/share/ca-certificates/mozilla/a.crt": textFile("A"),
		"/usr/share/ca-certificates/mozilla/b.crt": textFile("B"),
	})
	assert.Equal(t, "A\nB\n", string(mustPrune(t, root, parts{}, needing()).Files[CABundle].Data))
}

func TestAllThatIsMissingIsNamedAtOnce(t *testing.T) {
	root := splitMusl(t, tree.Tree{
		CABundle: {}, "/lib/modules/" + release + "/kernel/fs/jbd2.ko": {},
		"/boot/config-test": textFile("CONFIG_EXT4_FS=m\nCONFIG_TMPFS=m\nCONFIG_VETH=m\n# CONFIG_MEMCG is not set\n"),
		"/sbin/" + xtables:  muslProgram("libmnl.so.0"), "/sbin/nft": muslProgram("libmnl.so.0"),
	})
	root["/sbin/losetup"] = root["/bin/busybox"] // as a hard link is read
	n := needing("iptables", "nft", "mount", "losetup", "crio")
	n.Applets, n.Modules, n.DeviceTree = []string{"cp"}, []string{"mmc_block"}, "toaster.dtb"
	n.Features = append(n.Features,
		Feature{Option: "MEMCG", Purpose: "limits"}, Feature{Option: "TMPFS", Purpose: "/run"},
		Feature{Option: "VETH", Module: "veth", Purpose: "pods"})
	_, err := prune(root, parts{}, n)
	require.Error(t, err)
	for _, missing := range []string{
		"no program crio", "no program mount (BusyBox's is not enough)", "no program losetup", "no applet cp", "libmnl.so.0",
		"no xtables/libxt_", "no CA certificates", "no device tree toaster.dtb; pass the board's as --dtb",
		"no module jbd2, which ext4 needs", "no module mmc_block", "no module veth (CONFIG_VETH=m), for pods",
		"no CONFIG_MEMCG in the kernel, for limits", "CONFIG_TMPFS must be built into the kernel",
	} {
		assert.Equal(t, 1, strings.Count(err.Error(), missing), "%s in %v", missing, err)
	}
}

func TestGlibcLooksOnlyInTheFoldersThatItsLoaderNames(t *testing.T) {
	assert.Equal(t, []string{"/usr/lib64"}, compiledInDirs([]byte("/lib64/\x00/usr/lib64/\x00"), "/usr/lib64", "/usr/lib"))
}

func TestARuntimesOwnHelperWinsOverTheBases(t *testing.T) {
	crun := glibcProgram("")
	tools := mergedGlibc(t, tree.Tree{"/usr/libexec/crio/crun": crun})
	c := mustPrune(t, splitMusl(t, tree.Tree{"/usr/bin/crun": muslProgram("")}), parts{tools: []*input{tools}}, needing("crun"))
	assert.Equal(t, crun.Data, contentOf(c.Files, "/usr/bin/crun"))
}
