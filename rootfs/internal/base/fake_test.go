package base

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"io"
	"maps"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"github.com/ulikunitz/xz"

	"monok8s.io/monok8s/rootfs/internal/tree"
)

const (
	muslLoader  = "/lib/ld-musl-aarch64.so.1"
	muslLibc    = "libc.musl-aarch64.so.1"
	glibcLoader = "/lib/ld-linux-aarch64.so.1"
	multiarch   = "/usr/lib/aarch64-linux-gnu/"
	release     = "6.12.1-0-test"
)

// fakeELF has headers and no code. needs is separated by spaces, and modinfo by lines.
type fakeELF struct {
	machine                                      elf.Machine
	loader, needs, rpath, runpath, modinfo, text string
}

func (e fakeELF) node() tree.Node {
	add := func(to []byte, value any) []byte {
		to, _ = binary.Append(to, binary.LittleEndian, value) // All are of a fixed size.
		return to
	}
	names, dynamic := "\x00.modinfo\x00", []byte{}
	for tag, values := range []string{elf.DT_NEEDED: e.needs, elf.DT_RPATH: e.rpath, elf.DT_RUNPATH: e.runpath} {
		for _, value := range strings.Fields(values) {
			dynamic = add(dynamic, elf.Dyn64{Tag: int64(tag), Val: uint64(len(names))})
			names += value + "\x00"
		}
	}
	const headerSize, segmentSize, sectionSize, sectionCount = 64, 56, 64, 4
	const start = headerSize + segmentSize + sectionCount*sectionSize
	segment := elf.Prog64{Off: start, Filesz: uint64(len(e.loader))}
	if e.loader != "" {
		segment.Type = uint32(elf.PT_INTERP)
	}
	file := add(nil, elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Machine: uint16(cmp.Or(e.machine, elf.EM_AARCH64)), Version: 1,
		Phoff: headerSize, Phentsize: segmentSize, Phnum: 1,
		Shoff: headerSize + segmentSize, Shentsize: sectionSize, Shnum: sectionCount, Shstrndx: 1,
	})
	file, body := add(add(file, segment), elf.Section64{}), e.loader
	section := func(s elf.Section64, content string) {
		s.Off, s.Size = uint64(start+len(body)), uint64(len(content))
		file, body = add(file, s), body+content
	}
	section(elf.Section64{Type: uint32(elf.SHT_STRTAB)}, names)
	section(elf.Section64{Type: uint32(elf.SHT_DYNAMIC), Link: 1}, string(dynamic))
	section(elf.Section64{Type: uint32(elf.SHT_PROGBITS), Name: 1}, strings.ReplaceAll(e.modinfo, "\n", "\x00"))
	return tree.Program(append(file, body+e.text...))
}

func muslProgram(needs string) tree.Node {
	return fakeELF{loader: muslLoader, needs: needs + " " + muslLibc}.node()
}

func glibcProgram(needs string) tree.Node {
	return fakeELF{loader: glibcLoader, needs: needs + " libc.so.6"}.node()
}

func library(needs string) tree.Node { return fakeELF{needs: needs}.node() }

func module(depends string) tree.Node {
	return fakeELF{modinfo: "vermagic=" + release + " SMP aarch64\ndepends=" + depends}.node()
}

func textFile(text string) tree.Node { return tree.File([]byte(text)) }

func kernelImage(rest string) []byte {
	return []byte(strings.Repeat("\x00", 0x38) + "ARM\x64Linux version " + release + " (a@example.test) " + rest)
}

func compressed(t *testing.T, method string, data []byte) []byte {
	var out bytes.Buffer
	var w io.WriteCloser
	var err error
	switch method {
	case "":
		return data
	case ".gz":
		w = gzip.NewWriter(&out)
	case ".xz":
		w, err = xz.NewWriter(&out)
	case ".zst":
		w, err = zstd.NewWriter(&out)
	}
	require.NoError(t, err)
	_, err = w.Write(data)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.Bytes()
}

// filesOf adds the folders. A later tree's file replaces an earlier one's, and an empty node removes it.
func filesOf(t *testing.T, trees ...tree.Tree) tree.Tree {
	all, root := tree.Tree{}, tree.Tree{}
	for _, files := range trees {
		maps.Copy(all, files)
	}
	maps.DeleteFunc(all, func(_ string, node tree.Node) bool { return node.Mode == 0 })
	require.NoError(t, root.Merge(all))
	return root
}

// splitMusl is laid out as Alpine is.
func splitMusl(t *testing.T, changes tree.Tree) tree.Tree {
	const applets = "BusyBox v1[\x00[[\x00\x00[\x00[[\x00ip\x00ls\x00modprobe\x00mount\x00sh\x00\x00"
	busybox := fakeELF{loader: muslLoader, needs: muslLibc, text: applets}
	return filesOf(t, tree.Tree{
		"/etc/os-release":    textFile("NAME=Some\nID=\"alpine\"\n"),
		CABundle:             textFile("-----BEGIN CERTIFICATE-----"),
		muslLoader:           library(""),
		"/bin/busybox":       busybox.node(),
		"/bin/mount":         tree.Link("/bin/busybox"),
		"/sbin/ip":           tree.Link("/bin/busybox"),
		"/lib/libz.so.1":     library(muslLibc),
		"/usr/lib/libz.so.1": tree.Link("../../lib/libz.so.1"),
		"/boot/vmlinuz-test": tree.File(kernelImage("")),
		"/boot/config-test":  textFile("CONFIG_EXT4_FS=m\n"),
		"/lib/modules/" + release + "/modules.builtin":   textFile("kernel/drivers/virtio/virtio_pci.ko\n"),
		"/lib/modules/" + release + "/kernel/fs/ext4.ko": module("jbd2"),
		"/lib/modules/" + release + "/kernel/fs/jbd2.ko": module(""),
	}, changes)
}

// mergedGlibc is laid out as Debian is.
func mergedGlibc(t *testing.T, changes tree.Tree) *input {
	return &input{name: "the tools", folder: filesOf(t, tree.Tree{
		"/lib":                              tree.Link("usr/lib"),
		"/sbin":                             tree.Link("usr/sbin"),
		"/usr" + glibcLoader:                tree.Link("aarch64-linux-gnu/ld-linux-aarch64.so.1"),
		multiarch + "ld-linux-aarch64.so.1": library(""),
		multiarch + "libc.so.6":             library("ld-linux-aarch64.so.1"),
	}, changes)}
}

func needing(tools ...string) Needs {
	return Needs{
		Arch: "arm64", Tools: tools, Applets: []string{"busybox", "modprobe", "sh"}, OptionalApplets: []string{"ip", "emacs"},
		Features: []Feature{{Option: "EXT4_FS", Module: "ext4", Purpose: "slots"}}, Modules: []string{"virtio_pci"},
	}
}

func mustPrune(t *testing.T, root tree.Tree, p parts, n Needs) Pruned {
	t.Helper()
	c, err := prune(root, p, n)
	require.NoError(t, err)
	return c
}

// contentOf is empty if name leads nowhere.
func contentOf(root tree.Tree, name string) []byte {
	data, _ := root.Read(name)
	return data
}
