package base

import (
	"debug/elf"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

const (
	slotModules = "/lib/modules/" + release
	slotConfig  = "/boot/config-" + release
)

func given(data []byte) *input { return &input{name: "given", data: data} }

func zboot(method string, payload []byte) []byte {
	header := make([]byte, 0x100)
	copy(header, "MZ\x00\x00zimg")
	binary.LittleEndian.PutUint32(header[8:], uint32(len(header)))
	binary.LittleEndian.PutUint32(header[12:], uint32(len(payload)))
	copy(header[24:], method)
	return slices.Concat(header, payload, []byte("the rest of the EFI program"))
}

func TestKernelBecomesAPlainImage(t *testing.T) {
	image := kernelImage("of the user's")
	for name, data := range map[string][]byte{
		"plain": image, "gzip": compressed(t, ".gz", image), "zstd": compressed(t, ".zst", image),
		"zboot gzip": zboot("gzip", compressed(t, ".gz", image)), "zboot zstd": zboot("zstd22", compressed(t, ".zst", image)),
	} {
		c := mustPrune(t, splitMusl(t, nil), parts{kernel: given(data), config: given([]byte("CONFIG_EXT4_FS=m"))}, needing())
		assert.Equal(t, image, c.Files[paths.Kernel].Data, name)
	}
}

func TestConfigComesFromTheFlagThenTheKernelThenTheBase(t *testing.T) {
	config := func(from string) []byte { return []byte("# " + from + "\nCONFIG_EXT4_FS=m\n") }
	root := splitMusl(t, tree.Tree{slotConfig: tree.File(config("base"))})
	embeds := given(kernelImage("IKCFG_ST" + string(compressed(t, ".gz", config("kernel"))) + "IKCFG_ED"))
	for from, p := range map[string]parts{
		"flag": {kernel: embeds, config: given(compressed(t, ".gz", config("flag")))}, "kernel": {kernel: embeds}, "base": {},
	} {
		assert.Equal(t, config(from), mustPrune(t, root, p, needing()).Files[slotConfig].Data)
	}
}

func TestModulesAreFoundWhereverAndHoweverCompressed(t *testing.T) {
	for dir, method := range map[string]string{
		"": "", "/renamed": "", "/" + release: ".gz", "/lib/modules/" + release: ".xz",
		"/1.2.3/usr/lib/modules/" + release: ".zst",
	} {
		ext4 := module("mbcache")
		modules := &input{folder: tree.Tree{
			dir + "/modules.builtin":               textFile("kernel/virtio_pci.ko\n"),
			dir + "/kernel/fs/ext4.ko" + method:    tree.File(compressed(t, method, ext4.Data)),
			dir + "/kernel/fs/mbcache.ko":          module(""),
			"/lib/modules/5.4.0/kernel/fs/ext4.ko": textFile("another kernel's"),
		}}
		c := mustPrune(t, splitMusl(t, nil), parts{modules: modules}, needing())
		assert.Equal(t, ext4.Data, contentOf(c.Files, slotModules+"/kernel/fs/ext4.ko"), dir)
		assert.Contains(t, string(contentOf(c.Files, slotModules+"/modules.dep")), "kernel/fs/ext4.ko: kernel/fs/mbcache.ko\n")
	}
}

func TestKernelWithEverythingBuiltIn(t *testing.T) {
	n := needing()
	n.Drivers = []string{"rtc-pl031", "i6300esb"}
	n.Features = append(n.Features, Feature{Option: "DM_VERITY", Module: "dm-verity", Purpose: "checks", Optional: true})
	p := parts{
		kernel: given([]byte(strings.Replace(string(kernelImage("")), release, "7.0.0", 1))),
		config: given([]byte("# CONFIG_MODULES is not set\nCONFIG_EXT4_FS=y\nCONFIG_VIRTIO_PCI=y\nCONFIG_RTC_DRV_PL031=y\n")),
	}
	c := mustPrune(t, splitMusl(t, nil), p, n)
	assert.Equal(t, "kernel/virtio_pci.ko\nkernel/rtc-pl031.ko\nkernel/ext4.ko\n",
		string(contentOf(c.Files, "/lib/modules/7.0.0/modules.builtin")))
	assert.Equal(t, []string{
		"no CONFIG_DM_VERITY in the kernel, for checks",
		"kernel 7.0.0 has no module i6300esb, so one of the board's devices may not work",
	}, c.Warnings)

	p.config = given([]byte("# CONFIG_MODULES is not set\nCONFIG_EXT4_FS=y\n" +
		"# CONFIG_VIRTIO_PCI is not set\nCONFIG_VIRTIO_PCI_LIB=y\n"))
	_, err := prune(splitMusl(t, nil), p, n)
	assert.ErrorContains(t, err, "no module virtio_pci")
}

func TestDeviceTreeComesFromTheFlagOrTheBase(t *testing.T) {
	dtb := func(text string) []byte { return []byte("\xd0\x0d\xfe\xed\x00\x00\x00\x28" + strings.Repeat(text, 32)) }
	root, n := splitMusl(t, tree.Tree{"/boot/dtbs-test/vendor/b.dtb": tree.File(dtb("b"))}), needing()
	n.DeviceTree = "b.dtb"
	assert.Equal(t, dtb("b"), mustPrune(t, root, parts{}, n).Files[paths.DeviceTree].Data)
	assert.Equal(t, dtb("f"), mustPrune(t, root, parts{dtb: given(dtb("f"))}, n).Files[paths.DeviceTree].Data)
	_, err := prune(root, parts{dtb: given([]byte("/dts-v1/;" + strings.Repeat(" ", 40)))}, n)
	assert.ErrorContains(t, err, "given is not a compiled device tree")
}

func TestPartsThatDontBelongAreRefused(t *testing.T) {
	modules := func(name string, e fakeELF) *input { return &input{name: "given", folder: tree.Tree{name: e.node()}} }
	for problem, p := range map[string]parts{
		"given: it is not a Linux kernel":            {kernel: given([]byte("hello"))},
		"it is an ELF file":                          {kernel: given(library("").Data)},
		"a kernel for amd64, and the board is arm64": {kernel: given([]byte(strings.Repeat(" ", 0x202) + "HdrS"))},
		"payload is cut short":                       {kernel: given(zboot("gzip", make([]byte, 100))[:0x110])},
		`compressed with "lz4"`:                      {kernel: given(zboot("lz4", nil))},
		"pass --kernel-config":                       {kernel: given(kernelImage(""))},
		"not a kernel config":                        {config: given([]byte("hello"))},
		"the config of Linux 6.1 for arm64": {
			config: given([]byte("# Linux/arm64 6.1.2 Kernel Configuration\nCONFIG_EXT4_FS=m")),
		},
		"built for kernel 6.12.2, and the kernel is " + release: {
			modules: modules("/ext4.ko", fakeELF{modinfo: "vermagic=6.12.2 SMP"}),
		},
		"the modules are built for amd64": {
			modules: modules("/ext4.ko", fakeELF{machine: elf.EM_X86_64, modinfo: "vermagic=" + release}),
		},
		"the modules are in /6.12.2, and the kernel is": {modules: modules("/6.12.2/ext4.ko", fakeELF{})},
		"given has no .ko file":                         {modules: modules("/readme", fakeELF{})},
		"laid out like a root file system":              {tools: []*input{modules("/crio", fakeELF{})}},
	} {
		_, err := prune(splitMusl(t, nil), p, needing())
		assert.ErrorContains(t, err, problem)
	}
	_, err := prune(splitMusl(t, tree.Tree{"/boot/vmlinuz-other": textFile("")}), parts{}, needing())
	assert.ErrorContains(t, err, "several kernels")
}

func TestModulesOutsideTheUsualFolderAreNotDropped(t *testing.T) {
	n := needing()
	n.ModulesUnder = []string{"net/netfilter/"}
	modules := &input{folder: tree.Tree{
		"/fs/ext4.ko": module(""), "/virtio_pci.ko": module(""), "/net/netfilter/xt_a.ko": module(""),
		"/xt_b.ko": module(""), "/sound/c.ko": module(""),
	}}
	c := mustPrune(t, splitMusl(t, nil), parts{modules: modules}, n)
	assert.Subset(t, c.Files.Names(), []string{c.Modules + "/net/netfilter/xt_a.ko", c.Modules + "/xt_b.ko"})
	assert.NotContains(t, c.Files, c.Modules+"/sound/c.ko")
}
