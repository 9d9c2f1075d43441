package disk

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"io/fs"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/image/manifest"
)

// A release carries its board's boot loader as one zip archive in the slot. The manifest says where in the slot the
// archive's bytes are, so that an install needs no reader for ext4.

// PackBootFiles returns the content of a slot's paths.BootFiles. The same files give the same bytes.
func PackBootFiles(files []File) ([]byte, error) {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, f := range files {
		entry, err := w.Create(f.Name)
		if err == nil {
			_, err = entry.Write(f.Data)
		}
		if err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return archive.Bytes(), err
}

// loaderFiles returns all that the boot partition needs to boot a release: the boot script, and the release's own
// boot files.
func loaderFiles(m manifest.Manifest, slot io.ReaderAt) ([]File, error) {
	b, err := board.Get(m.Board)
	if err != nil || b.HostKernel {
		return nil, err
	}
	script, err := bootenv.Script(b)
	if err != nil {
		return nil, err
	}
	files := []File{{bootenv.ScriptPath(b), script}}
	if len(b.BootFiles.Files) == 0 {
		return files, nil
	}
	if m.BootFiles == nil {
		return nil, fmt.Errorf("%s has no boot loader, which the board %s needs", m.Version, b.Name)
	}
	carried, err := unpackBootFiles(io.NewSectionReader(slot, m.BootFiles.Offset, m.BootFiles.Size))
	if err != nil {
		return nil, fmt.Errorf("the boot loader in %s: %w", m.Version, err)
	}
	return append(files, carried...), nil
}

func unpackBootFiles(r *io.SectionReader) (files []File, err error) {
	archive, err := zip.NewReader(r, r.Size())
	if err != nil {
		return nil, err
	}
	room := uint64(bootSize)
	for _, f := range archive.File {
		if f.UncompressedSize64 > room {
			return nil, fmt.Errorf("it doesn't fit the boot partition's %d MiB", bootSize/mib)
		}
		room -= f.UncompressedSize64
		data, err := fs.ReadFile(archive, f.Name)
		if err != nil {
			return nil, err
		}
		files = append(files, File{f.Name, data})
	}
	return files, nil
}

// repairStateFAT rewrites the file system through which GRUB writes the boot state, if it is damaged. GRUB reads the
// state without it, so a power cut here does no harm.
func (l Layout) repairStateFAT() error {
	if !l.GRUB {
		return nil
	}
	want, err := makeStateFAT(l.BootState)
	if err != nil {
		return err
	}
	found := make([]byte, len(want))
	if l.readAt(l.BootState, 0, found) == nil && bytes.Equal(found, want) {
		return nil
	}
	return l.write(l.BootState, 0, want)
}
