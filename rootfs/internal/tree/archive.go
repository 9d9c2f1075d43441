package tree

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/Microsoft/hcsshim/ext4/tar2ext4"

	"monok8s.io/monok8s/rootfs/internal/unpack"
)

const capabilityRecord = "SCHILY.xattr.security.capability"

// maxFileSize keeps a damaged header from taking all memory.
const maxFileSize = 4 << 30

// ReadTar reads an archive's files, folders and links. It drops devices, owners
// and set-ID bits, since a node has no user but root, and copies hard links.
func ReadTar(r io.Reader) (Tree, error) {
	t, dropped, archive := Tree{}, map[string]bool{}, tar.NewReader(r)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return t, nil
		}
		if err != nil {
			return nil, err
		}
		node := Node{
			Mode:         header.FileInfo().Mode() & (fs.ModeDir | fs.ModeSticky | fs.ModePerm),
			Capabilities: header.PAXRecords[capabilityRecord],
		}
		switch header.Typeflag {
		case tar.TypeDir:
		case tar.TypeSymlink:
			node = Link(header.Linkname)
		case tar.TypeLink:
			target := t.Place(header.Linkname)
			if dropped[target] {
				continue
			}
			var ok bool
			if node, ok = t[target]; !ok {
				return nil, fmt.Errorf("%s is a hard link to %s, which doesn't come before it", header.Name, header.Linkname)
			}
		case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
			if header.Size > maxFileSize {
				return nil, fmt.Errorf("%s is %d MiB, which is too large for a slot", header.Name, header.Size>>20)
			}
			node.Data = make([]byte, header.Size)
			if _, err := io.ReadFull(archive, node.Data); err != nil {
				return nil, fmt.Errorf("%s: %w", header.Name, err)
			}
		default:
			dropped[t.Place(header.Name)] = true
			continue
		}
		if err := t.Put(header.Name, node); err != nil {
			return nil, err
		}
	}
}

// ReadDir reads the content of a folder of this machine. It follows no links inside it.
func ReadDir(dir string) (Tree, error) {
	return ReadSome(dir, func(string, fs.FileMode) bool { return true })
}

// ReadSome is ReadDir for the entries that keep chooses by path and type. It
// looks into every folder, so the tree may lack some: Merge adds them.
func ReadSome(dir string, keep func(name string, kind fs.FileMode) bool) (Tree, error) {
	t, files := Tree{}, os.DirFS(dir)
	return t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." || !keep("/"+name, entry.Type()) {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		node := Node{Mode: info.Mode()}
		switch entry.Type() {
		case fs.ModeDir:
		case fs.ModeSymlink:
			node = Link("")
			node.Link, err = fs.ReadLink(files, name)
		case 0:
			node.Data, err = fs.ReadFile(files, name)
		default:
			err = fmt.Errorf("%s is not a file, a folder or a link", name)
		}
		t["/"+name] = node
		return err
	})
}

// WriteTar writes the tree in order. All timestamps are fixed, so that an unchanged file has the same bytes in every
// release and isn't fetched again.
func (t Tree) WriteTar(w io.Writer) error {
	archive := tar.NewWriter(w)
	for _, name := range t.Names() {
		node := t[name]
		if err := archive.WriteHeader(node.header(name)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if _, err := archive.Write(node.Data); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return archive.Close()
}

func (n Node) header(name string) *tar.Header {
	header := &tar.Header{
		Typeflag: tar.TypeReg,
		Name:     name[1:],
		Mode:     int64(n.Mode.Perm()),
		Size:     int64(len(n.Data)),
		Linkname: n.Link,
		ModTime:  time.Unix(0, 0),
	}
	switch {
	case n.Mode.IsDir():
		header.Typeflag = tar.TypeDir
	case n.Link != "":
		header.Typeflag = tar.TypeSymlink
	}
	if n.Mode&fs.ModeSticky != 0 {
		header.Mode |= 0o1000
	}
	if n.Capabilities != "" {
		header.PAXRecords = map[string]string{capabilityRecord: n.Capabilities}
	}
	return header
}

// WriteExt4 writes the tree as a read-only file system with no free space.
func (t Tree) WriteExt4(f *os.File) error {
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(t.WriteTar(w)) }()
	return tar2ext4.Convert(r, f)
}

// ReadArchive reads a tar that may be compressed.
func ReadArchive(data []byte) (Tree, error) {
	r, err := unpack.Reader(data)
	if err != nil {
		return nil, err
	}
	files, err := ReadTar(r)
	if err == nil {
		_, err = io.Copy(io.Discard, r) // The checksum is at the end.
	}
	return files, err
}
