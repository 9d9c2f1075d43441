package bootcmd

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"monok8s.io/monok8s/internal/sysfs"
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
	for _, dir := range sysfs.Glob(root, "/sys/class/mtd/*") {
		if eraseSize := sysfs.Number(dir, "erasesize"); sysfs.Text(dir, "type") == "nor" && eraseSize > 0 {
			// A whole chip has no offset, which reads as 0.
			parts = append(parts, norPart{filepath.Base(dir), sysfs.Number(dir, "offset"), sysfs.Number(dir, "size"), eraseSize})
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
