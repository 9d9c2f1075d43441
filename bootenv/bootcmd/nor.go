package bootcmd

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// norPart is a NOR chip, or a partition of one. Their numbers and labels change with the firmware's version, so they
// are identified by offset and size.
type norPart struct {
	name                   string
	start, size, eraseSize int64
}

// norParts lists the NOR chips and their partitions, smallest first.
func norParts(root string) []norPart {
	var parts []norPart
	folder := filepath.Join(root, "/sys/class/mtd")
	entries, _ := os.ReadDir(folder) // A missing folder means that there is no flash.
	for _, e := range entries {
		text := func(name string) string {
			data, _ := os.ReadFile(filepath.Join(folder, e.Name(), name)) // A whole chip has no offset.
			return strings.TrimSpace(string(data))
		}
		number := func(name string) int64 {
			n, _ := strconv.ParseInt(text(name), 10, 64) // A missing attribute counts as 0.
			return n
		}
		if text("type") == "nor" && number("erasesize") > 0 {
			parts = append(parts, norPart{e.Name(), number("offset"), number("size"), number("erasesize")})
		}
	}
	slices.SortStableFunc(parts, func(a, b norPart) int { return cmp.Compare(a.size, b.size) })
	return parts
}

// loadNOR reads a range of NOR flash. It uses the smallest partition that holds the range, which limits the damage of
// a wrong write.
func loadNOR(root string, offset, size int64) (found area, block []byte, err error) {
	for _, part := range norParts(root) {
		if offset < part.start || offset+size > part.start+part.size {
			continue
		}
		device := filepath.Join(root, "dev", part.name)
		a := area{path: device, offset: offset - part.start, size: size, eraseSize: part.eraseSize}
		_, content, err := a.readBlocks()
		switch {
		case err != nil:
			return area{}, nil, err
		case block == nil:
			found, block = a, content
		case !bytes.Equal(block, content):
			return area{}, nil, fmt.Errorf("%s and %s are different chips, and either could hold it", found.path, a.path)
		}
	}
	if block == nil {
		return area{}, nil, errors.New("this system's kernel shows no NOR flash that holds it")
	}
	return found, block, nil
}
