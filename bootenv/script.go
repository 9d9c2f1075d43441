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

// ScriptName is the script's name on the boot partition.
const ScriptName = "boot.scr"

// loaders are the U-Boot commands that can read ext4. All three use the same driver.
const loaders = "ext4load load ext2load"

//go:embed boot.cmd
var scriptTemplate string

// Script returns the board's boot.scr.
func Script(b board.Board) ([]byte, error) {
	text, err := scriptText(b)
	if err != nil {
		return nil, err
	}
	return scriptImage(text), nil
}

// KernelArgs returns the content of a slot's paths.KernelArgs. That file is the only way for a release to change how
// the boot script starts it.
func KernelArgs(b board.Board) []byte {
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

func scriptText(b board.Board) (string, error) {
	if err := b.Check(); err != nil {
		return "", err
	}
	if b.Arch != "arm64" {
		return "", fmt.Errorf("board %s: the boot script starts only arm64 kernels, not %s", b.Name, b.Arch)
	}
	return compact(placeholders(b).Replace(scriptTemplate)), nil
}

// hex formats a number for U-Boot.
func hex(n uint64) string { return fmt.Sprintf("%#x", n) }

// placeholders returns the values of the {{names}} in boot.cmd.
func placeholders(b board.Board) *strings.Replacer {
	const sector = 512
	u := b.UBoot
	// An export clears as many bytes as U-Boot's own environment has, so its buffer comes last.
	writeAt := u.ScratchAddress + 2*copySize
	treeAt, loadTree, loadTreeOfA := "${fdtcontroladdr}", "", ""
	if u.DeviceTreeAddress != 0 {
		treeAt = hex(u.DeviceTreeAddress)
		loadTree = fmt.Sprintf(" && ${mks_load} %s ${mks_part} ${mks_dtb_at} %s", u.Interface, paths.DeviceTree)
		loadTreeOfA = fmt.Sprintf(" && ${mks_name} %s %d:3 %s %s", u.Interface, u.Device, treeAt, paths.DeviceTree)
	}
	return strings.NewReplacer(
		"{{Format}}", strconv.Itoa(Format),
		"{{ScriptFormat}}", strconv.Itoa(ScriptFormat),
		"{{Interface}}", u.Interface,
		"{{Device}}", strconv.Itoa(u.Device),
		"{{Args}}", commandLine(b),
		"{{Variables}}", strings.Join(variables, " "),
		"{{Loaders}}", loaders,
		"{{FirstBlock}}", hex(DiskOffset/sector),
		"{{SecondBlock}}", hex((DiskOffset+CopyDistance)/sector),
		"{{CopyBlocks}}", hex(copySize/sector),
		"{{CopySize}}", hex(copySize),
		"{{ReadAt}}", hex(u.ScratchAddress),
		"{{WriteAt}}", hex(writeAt),
		"{{WrittenDataAt}}", hex(writeAt+crc32.Size),
		"{{KernelAt}}", hex(u.KernelAddress),
		"{{InitramfsAt}}", hex(u.InitramfsAddress),
		"{{DeviceTreeAt}}", treeAt,
		"{{AndLoadDeviceTree}}", loadTree,
		"{{AndLoadDeviceTreeOfA}}", loadTreeOfA,
		"{{ArgsPath}}", paths.KernelArgs,
		"{{KernelPath}}", paths.Kernel,
		"{{InitramfsPath}}", paths.Initramfs,
		"{{Guessed}}", string(ReasonGuessed),
		"{{KernelLoad}}", string(ReasonKernelLoad),
		"{{NoSetexpr}}", string(NoSetexpr),
		"{{NoEnvImport}}", string(NoEnvImport),
		"{{NoBlockRead}}", string(NoBlockRead),
		"{{NoRunOrTest}}", string(NoRunOrTest),
		"{{Unwritable}}", string(Unwritable),
		"{{LastResort}}", string(LastResort),
	)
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
