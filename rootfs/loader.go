package rootfs

import (
	"fmt"
	"path"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/rootfs/internal/base"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// addLoader adds what a release has for the boot loader: the kernel's arguments, the boot script, and the files that
// an install puts on the boot partition.
func addLoader(slot tree.Tree, b board.Board) error {
	script, err := bootenv.ReleaseScript(b)
	if err != nil {
		return err
	}
	slot[paths.KernelArgs], slot[paths.BootScript] = tree.File(bootenv.KernelArgs(b)), tree.File(script)
	var files []disk.File
	for _, f := range b.BootFiles.Files {
		files = append(files, disk.File{Name: f.Name, Data: slot[path.Join(base.BootFilesDir, f.Name)].Data})
	}
	if files == nil {
		return nil
	}
	slot.Remove(base.BootFilesDir)
	archive, err := disk.PackBootFiles(files)
	slot[paths.BootFiles] = tree.File(archive)
	return err
}

// checkBootScript refuses a script from an overlay that no node could store.
func checkBootScript(slot tree.Tree, b board.Board) error {
	script, _ := slot.Read(paths.BootScript)
	if err := (bootenv.Store{GRUB: b.Loader == board.LoaderGRUB}).CheckScript(script); err != nil {
		return fmt.Errorf("%s: %w", paths.BootScript, err)
	}
	return nil
}
