package base

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/rootfs/internal/tree"
	"monok8s.io/monok8s/rootfs/internal/vmlinuz"
)

const slotDrivers = slotModules + "/kernel/drivers/"

func driver(modinfo string) tree.Node {
	return fakeELF{modinfo: "vermagic=" + release + "\n" + modinfo}.node()
}

func TestDriversComeWithTheirSoftDependenciesAndFirmware(t *testing.T) {
	root := splitMusl(t, tree.Tree{
		slotDrivers + "net/card.ko": driver("softdep=post: leds pre: phy absent\n" +
			"firmware=card/a.fw\nfirmware=card/b*.fw\nfirmware=card/linked.fw\nfirmware=card/unpublished.fw"),
		slotDrivers + "phy.ko": driver(""), slotDrivers + "leds.ko": driver(""), slotDrivers + "sound.ko": driver(""),
		slotDrivers + "ata/ahci.ko": driver("firmware=ahci.bin"),

		"/lib/firmware/card/a.fw":      textFile("a"),
		"/lib/firmware/card/b1.fw.zst": tree.File(compressed(t, ".zst", []byte("b"))),
		"/lib/firmware/card/linked.fw": tree.Link("../other.fw"),
		"/lib/firmware/other.fw":       textFile("linked"),
	})
	n := needing()
	n.Detected = []string{"card", "drivers/ata/", "drivers/virtio/", "toaster", "drivers/kitchen/"}
	c := mustPrune(t, root, parts{}, n)
	for _, name := range []string{"net/card.ko", "phy.ko", "leds.ko", "ata/ahci.ko"} {
		assert.NotEmpty(t, contentOf(c.Files, slotDrivers+name), name)
	}
	assert.Empty(t, contentOf(c.Files, slotDrivers+"sound.ko"))
	for name, want := range map[string]string{
		"card/a.fw": "a", "card/b1.fw": "b", "card/linked.fw": "linked", "other.fw": "",
	} {
		assert.Equal(t, want, string(contentOf(c.Files, "/lib/firmware/"+name)), name)
	}
	require.Len(t, c.Warnings, 1)
	assert.Regexp(t, "lacks these optional drivers.*: toaster, drivers/kitchen/$", c.Warnings[0])

	for _, lists := range [][2][]string{{{"ahci"}, {"card"}}, {nil, {"ahci"}}} {
		n.Drivers, n.Detected = lists[0], lists[1]
		warnings := mustPrune(t, root, parts{}, n).Warnings
		require.Len(t, warnings, 1)
		assert.Contains(t, warnings[0], "no firmware for the driver ahci, such as ahci.bin")
	}
}

func TestAMissingDriverIsNamedWithItsOption(t *testing.T) {
	// Without the list of built-in modules, a guess from the name would take NVMEM_LAYERSCAPE_SFP for sfp.
	root := splitMusl(t, tree.Tree{
		slotModules + "/modules.builtin": {},
		"/boot/config-test": textFile(
			"CONFIG_EXT4_FS=m\nCONFIG_VIRTIO_PCI=y\nCONFIG_NVMEM_LAYERSCAPE_SFP=y\nCONFIG_MAXLINEAR_GPHY=y\n"),
	})
	n := needing()
	n.Drivers = []string{"sfp", "mxl-gpy"}
	n.BoardOptions = []Feature{
		{Option: "SFP", Module: "sfp", Purpose: "fibre"}, {Option: "MAXLINEAR_GPHY", Module: "mxl-gpy", Purpose: "copper"},
		{Option: "THERMAL", Purpose: "the fan", Optional: true},
	}
	assert.Equal(t, []string{
		"no CONFIG_THERMAL in the kernel, for the fan",
		"kernel " + release + " has no module sfp (CONFIG_SFP, for fibre), so one of the board's devices may not work",
	}, mustPrune(t, root, parts{}, n).Warnings)
}

func TestAToolsOptionsAreCheckedOnlyWithThatTool(t *testing.T) {
	n := needing()
	n.ToolGroups = [][]string{{"crio"}}
	n.ToolFeatures = map[string][]Feature{"crio": {{Option: "NFT_CT", Purpose: "ports", Optional: true}}}
	assert.Empty(t, mustPrune(t, splitMusl(t, nil), parts{}, n).Warnings)
	withCRIO := splitMusl(t, tree.Tree{"/usr/bin/crio": muslProgram("")})
	assert.Equal(t, []string{"no CONFIG_NFT_CT in the kernel, for ports"}, mustPrune(t, withCRIO, parts{}, n).Warnings)
}

func TestFirmwareComesFromDebiansOwnComponent(t *testing.T) {
	request := Request{Arch: "amd64", Firmware: []string{"firmware-realtek"}}
	job, err := mmdebstrap{}.plan("trixie", []string{"crun"}, request)
	require.NoError(t, err)
	assert.Subset(t, job.inputs, []string{"--include=crun,firmware-realtek", "--components=main,non-free-firmware"})
}

func TestABzImageIsKeptAsItIs(t *testing.T) {
	image := make([]byte, 3*512+32)
	image[0x1f1] = 2
	binary.LittleEndian.PutUint32(image[0x1f4:], 2)
	copy(image[0x202:], "HdrS")
	binary.LittleEndian.PutUint16(image[0x20e:], 0x100)
	copy(image[0x300:], "6.12.1+deb13-amd64 (a@example.test) #1 SMP")
	signed := slices.Concat(image, []byte("a signature"))

	kernel, err := vmlinuz.Parse(signed, "amd64")
	require.NoError(t, err)
	assert.Equal(t, vmlinuz.Kernel{Image: signed, Release: "6.12.1+deb13-amd64"}, kernel)
	_, err = kernel.ParseConfig([]byte("# Linux/x86 6.12.1 Kernel Configuration\nCONFIG_X86_64=y"), "amd64")
	assert.NoError(t, err)
	for _, size := range []int{0x208, len(image) - 16} {
		_, err = vmlinuz.Parse(image[:size], "amd64")
		assert.ErrorContains(t, err, "cut short")
	}
	_, err = vmlinuz.Parse(library("").Data, "amd64")
	assert.ErrorContains(t, err, "arch/x86/boot/bzImage")
}
