package bootenv

import (
	_ "embed"
	"fmt"
	"strconv"
	"strings"

	"monok8s.io/monok8s/bootenv/board"
)

// grubScriptName is where Debian's signed GRUB looks for its script, on the partition that it was loaded from.
const grubScriptName = "EFI/debian/grub.cfg"

var (
	//go:embed grub.cfg
	grubTemplate string
	//go:embed grub_start.cfg
	grubStartTemplate string
)

// grubPlaceholders returns the {{names}} that only GRUB's scripts have, each followed by its value.
func grubPlaceholders(b board.Board) []string {
	eachCopy := func(function string) string {
		var calls []string
		for i, at := range grubFormat.copyOffsets {
			calls = append(calls, fmt.Sprintf("%s %d %d", function, i, at/sectorSize))
		}
		return strings.Join(calls, "; ")
	}
	return []string{
		"{{Format}}", strconv.Itoa(FormatOf(b)),
		"{{StatePattern}}", grubStatePattern,
		"{{WriteEachCopy}}", eachCopy("mks_write"),
		"{{ConsiderEachCopy}}", eachCopy("mks_consider"),
		"{{StatusSector}}", strconv.Itoa(scriptStatusOffset / sectorSize),
		"{{UpdateSector}}", strconv.Itoa(scriptOffset / sectorSize),
		"{{UpdateSectors}}", strconv.Itoa(scriptRoom / sectorSize),
	}
}

// withoutComments drops comments and empty lines.
func withoutComments(script string) string {
	var out strings.Builder
	for line := range strings.Lines(script) {
		if text := strings.TrimSpace(line); text != "" && text[0] != '#' {
			out.WriteString(line)
		}
	}
	return out.String()
}
