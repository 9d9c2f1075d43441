package base

import (
	"cmp"
	"path"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// BootFilesDir is where a pruned base has the files of the boot partition.
const BootFilesDir = "/boot/loader"

func (c *pruner) copyBootFiles(files []board.BootFile) {
	for _, f := range files {
		found := &input{data: []byte(f.Text)}
		if f.From != "" {
			found = c.file(f.From)
		} else if f.DeviceTree != "" {
			found = c.findDeviceTree(f.DeviceTree)
		}
		if found == nil {
			c.problem("no %s, which the board boots with; Debian has it, and --tools gives it to another base",
				cmp.Or(f.From, f.DeviceTree))
			continue
		}
		c.check(c.Files.Put(path.Join(BootFilesDir, f.Name), tree.File(found.data)))
	}
}
