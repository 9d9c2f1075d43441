package bootenv

import (
	_ "embed"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/internal/paths"
)

// ScriptFormat is the version of what the script expects of a slot and passes to its kernel.
const ScriptFormat = 1

// ScriptName is the name of U-Boot's script on the boot partition.
const ScriptName = "boot.scr"

// loaders are the U-Boot commands that can read ext4. All three use the same driver.
const loaders = "ext4load load ext2load"

var (
	//go:embed boot.cmd
	scriptTemplate string
	//go:embed boot_start.cmd
	startTemplate string
)

// ScriptPath returns the name of a board's script on the boot partition.
func ScriptPath(b board.Board) string {
	if b.Loader == board.LoaderGRUB {
		return grubScriptName
	}
	return ScriptName
}

// Script returns the file that an install writes at ScriptPath.
func Script(b board.Board) ([]byte, error) {
	text, err := scriptText(b)
	if err != nil || b.Loader == board.LoaderGRUB {
		return []byte(text), err
	}
	return scriptImage(text), nil
}

// ReleaseScript returns the content of a slot's paths.BootScript, with which a node updates its boot script.
func ReleaseScript(b board.Board) ([]byte, error) {
	if err := b.Check(); err != nil {
		return nil, err
	}
	if b.Loader == board.LoaderGRUB {
		return []byte(fill(b, grubTemplate)), nil
	}
	if b.Arch != "arm64" {
		return nil, fmt.Errorf("board %s: U-Boot's script starts only arm64 kernels, not %s", b.Name, b.Arch)
	}
	return []byte(fill(b, scriptTemplate)), nil
}

// scriptText returns the installed script: the part that runs an updated script, the release's script, and a reset.
func scriptText(b board.Board) (string, error) {
	script, err := ReleaseScript(b)
	if err != nil {
		return "", err
	}
	start, reset := startTemplate, "reset\n"
	if b.Loader == board.LoaderGRUB {
		start, reset = grubStartTemplate, "reboot\n"
	}
	return fill(b, strings.ReplaceAll(start, "{{ID}}", scriptID(script))) + string(script) + beforeReset + reset, nil
}

// beforeReset is only in the installed script, so that an updated script which starts no slot returns to that one. The
// reset is because the fault may be temporary, and nobody is there to answer a prompt.
const beforeReset = `echo "monok8s: neither slot starts, resetting in 10 seconds. If this repeats, install again."
sleep 10
`

// KernelArgs returns the content of a slot's paths.KernelArgs, with which a release says how to start its kernel.
func KernelArgs(b board.Board) []byte {
	if b.Loader == board.LoaderGRUB {
		return fmt.Appendf(nil, "%smks_args=%s\n", grubSignature, commandLine(b))
	}
	text := fmt.Appendf(nil, "mks_args=%s\nmks_kernel_at=%#x\nmks_initramfs_at=%#x\n",
		commandLine(b), b.UBoot.KernelAddress, b.UBoot.InitramfsAddress)
	if b.DeviceTree != "" {
		text = fmt.Appendf(text, "mks_dtb_at=%#x\n", b.UBoot.DeviceTreeAddress)
	}
	return text
}

// commandLine adds "gpt", without which Linux ignores the backup partition
// table when a power cut has torn the first.
func commandLine(b board.Board) string { return b.CommandLine() + " gpt" }

// fill replaces the {{names}} in a template of the board's loader.
func fill(b board.Board, template string) string {
	shared := []string{
		"{{ScriptFormat}}", strconv.Itoa(ScriptFormat),
		"{{Args}}", commandLine(b),
		"{{ArgsPath}}", paths.KernelArgs,
		"{{KernelPath}}", paths.Kernel,
		"{{InitramfsPath}}", paths.Initramfs,
		"{{Guessed}}", string(ReasonGuessed),
		"{{KernelLoad}}", string(ReasonKernelLoad),
		"{{Unwritable}}", string(Unwritable),
		"{{LastResort}}", string(LastResort),
		"{{FirstTry}}", string(firstTry),
		"{{SecondTry}}", string(secondTry),
		"{{Spent}}", spent,
		"{{Good}}", string(good),
		"{{Updated}}", updatedScript,
	}
	if b.Loader == board.LoaderGRUB {
		return withoutComments(strings.NewReplacer(append(shared, grubPlaceholders(b)...)...).Replace(template))
	}
	return compact(strings.NewReplacer(append(shared, ubootPlaceholders(b.UBoot)...)...).Replace(template))
}

// hex formats a number for U-Boot.
func hex(n uint64) string { return fmt.Sprintf("%#x", n) }

// ubootPlaceholders returns the {{names}} that only U-Boot's scripts have, each followed by its value.
func ubootPlaceholders(u board.UBoot) []string {
	device := strconv.Itoa(u.Device)
	if u.Interface == board.AnyInterface {
		u.Interface, device = "${devtype}", "${devnum}" // U-Boot sets both before it runs a script that it has found.
	}
	// An export clears as many bytes as U-Boot's own environment has, so much room follows its buffer.
	writeAt, updateAt := u.ScratchAddress+2*copySize, u.ScratchAddress+mib-scriptRoom
	treeAt, loadTree, loadTreeOfA := "${fdtcontroladdr}", "", ""
	if u.DeviceTreeAddress != 0 {
		treeAt = hex(u.DeviceTreeAddress)
		loadTree = fmt.Sprintf(" && ${mks_load} %s ${mks_part} ${mks_dtb_at} %s", u.Interface, paths.DeviceTree)
		loadTreeOfA = fmt.Sprintf(" && ${mks_name} %s %s:3 %s %s", u.Interface, device, treeAt, paths.DeviceTree)
	}
	loadInitramfs := fmt.Sprintf(" && ${mks_load} %s ${mks_part} ${mks_initramfs_at} %s", u.Interface, paths.Initramfs)
	start := "booti ${mks_kernel_at} ${mks_initramfs_at}:${filesize} ${mks_dtb_at}"
	if u.EFI {
		// The kernel then reads the initramfs itself, from the partition that it came from.
		loadInitramfs = ""
		start = `setenv bootargs "${bootargs} initrd=` + paths.Initramfs + `"; bootefi ${mks_kernel_at} ${mks_dtb_at}`
	}
	return []string{
		"{{AndLoadInitramfs}}", loadInitramfs,
		"{{StartKernel}}", start,
		"{{Format}}", strconv.Itoa(Format),
		"{{Interface}}", u.Interface,
		"{{Device}}", device,
		"{{Variables}}", strings.Join(variables, " "),
		"{{Loaders}}", loaders,
		"{{FirstBlock}}", hex(DiskOffset / sectorSize),
		"{{SecondBlock}}", hex((DiskOffset + CopyDistance) / sectorSize),
		"{{CopyBlocks}}", hex(copySize / sectorSize),
		"{{CopySize}}", hex(copySize),
		"{{StatusBlock}}", hex((DiskOffset + scriptStatusOffset) / sectorSize),
		"{{UpdateBlock}}", hex((DiskOffset + scriptOffset) / sectorSize),
		"{{UpdateBlocks}}", hex(scriptRoom / sectorSize),
		"{{UpdateAt}}", hex(updateAt),
		"{{ReadAt}}", hex(u.ScratchAddress),
		"{{WriteAt}}", hex(writeAt),
		"{{WrittenDataAt}}", hex(writeAt + crc32.Size),
		"{{KernelAt}}", hex(u.KernelAddress),
		"{{InitramfsAt}}", hex(u.InitramfsAddress),
		"{{DeviceTreeAt}}", treeAt,
		"{{AndLoadDeviceTree}}", loadTree,
		"{{AndLoadDeviceTreeOfA}}", loadTreeOfA,
		"{{NoSetexpr}}", string(NoSetexpr),
		"{{NoEnvImport}}", string(NoEnvImport),
		"{{NoBlockRead}}", string(NoBlockRead),
		"{{NoRunOrTest}}", string(NoRunOrTest),
	}
}

// compact drops comments, and puts each single-quoted function on one line,
// because "run" stops at a newline in some versions of U-Boot.
func compact(script string) string {
	var out strings.Builder
	quoted := false
	for line := range strings.Lines(script) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		out.WriteString(line)
		quoted = quoted != (strings.Count(line, "'")%2 == 1)
		switch last := line[strings.LastIndexByte(line, ' ')+1:]; {
		case !quoted:
			out.WriteString("\n")
		case last == "then" || last == "else" || last == "do":
			out.WriteString(" ")
		case last != "'":
			out.WriteString("; ")
		}
	}
	return out.String()
}

// scriptImage wraps text as "mkimage -T script" does, with no time stamp.
func scriptImage(text string) []byte {
	const magic, linux, arm64, script, uncompressed = 0x27051956, 5, 22, 6, 0
	order := binary.BigEndian
	// The body is a list of lengths that ends in 0, and then its one part.
	body := append(order.AppendUint32(order.AppendUint32(nil, uint32(len(text))), 0), text...)
	header := make([]byte, 64)
	order.PutUint32(header, magic)
	order.PutUint32(header[12:], uint32(len(body)))
	order.PutUint32(header[24:], crc32.ChecksumIEEE(body))
	copy(header[28:], []byte{linux, arm64, script, uncompressed})
	copy(header[32:], "monok8s")
	order.PutUint32(header[4:], crc32.ChecksumIEEE(header))
	return append(header, body...)
}
