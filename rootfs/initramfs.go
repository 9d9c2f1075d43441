package rootfs

import (
	"bytes"
	"fmt"

	"github.com/u-root/u-root/pkg/cpio"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// makeInitramfs returns an initramfs with ctl and the files. It is not compressed, so that a small change to ctl stays
// a small change to the release.
func makeInitramfs(ctl []byte, files tree.Tree) ([]byte, error) {
	records := []cpio.Record{
		cpio.Directory("dev", 0o755),
		// The kernel opens this for init before anything is mounted.
		cpio.CharDev("dev/console", 0o600, 5, 1),
	}
	// The kernel makes no folder by itself.
	withFolders := tree.Tree{}
	if err := withFolders.Merge(files); err != nil {
		return nil, err
	}
	for _, name := range withFolders.Names() {
		switch node := withFolders[name]; {
		case node.Mode.IsDir():
			records = append(records, cpio.Directory(name[1:], 0o755))
		case node.Link != "":
			records = append(records, cpio.Symlink(name[1:], node.Link))
		default:
			records = append(records, cpio.StaticFile(name[1:], string(node.Data), 0o644))
		}
	}
	var archive bytes.Buffer
	w := cpio.Newc.Writer(&archive)
	if err := cpio.WriteRecords(w, records); err != nil {
		return nil, err
	}
	// Start ctl on a block boundary. It then has the same chunks here as in the slot, and a node fetches them once.
	const block, header = 4096, 116 // with a name of four letters
	fill := make([]byte, block-(archive.Len()+2*header)%block)
	last := []cpio.Record{cpio.StaticFile("fill", string(fill), 0o644), cpio.StaticFile("init", string(ctl), 0o755)}
	if err := cpio.WriteRecords(w, last); err != nil {
		return nil, err
	}
	err := cpio.WriteTrailer(w)
	return archive.Bytes(), err
}

// checkLoadable makes sure that U-Boot won't load one file over another.
func checkLoadable(slot tree.Tree, b board.Board) error {
	u := b.UBoot
	for _, load := range []struct {
		name    string
		address uint64
	}{{paths.Kernel, u.KernelAddress}, {paths.Initramfs, u.InitramfsAddress}, {paths.DeviceTree, u.DeviceTreeAddress}} {
		data, _ := slot.Read(load.name)
		for _, next := range []uint64{u.ScratchAddress, u.KernelAddress, u.InitramfsAddress, u.DeviceTreeAddress} {
			if load.address != 0 && next > load.address && next-load.address < uint64(len(data)) {
				return fmt.Errorf("%s is %d bytes, and the load addresses of %s leave it %d",
					load.name, len(data), b.Name, next-load.address)
			}
		}
	}
	return nil
}
