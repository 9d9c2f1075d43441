package tree

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// The layout that tar2ext4 writes. The offsets in this file are those of the kernel's description of ext4.
const (
	blockSize      = 4096
	inodeSize      = 256
	descriptorSize = 32
	rootInode      = 2
	// features are the incompatible features: file types in folders, extents and flexible block groups.
	features = 0x2 | 0x40 | 0x200
)

var le = binary.LittleEndian

var errExt4Damaged = errors.New("the file system is damaged")

// ReadExt4 reads a file system that WriteExt4 wrote. The files' data are parts of image, not copies. It refuses what a
// tree can't hold, such as owners and devices.
//
// It is written here because tar2ext4 reads only the superblock, and go-diskfs refuses a file system that has no
// metadata checksums, as these do.
func ReadExt4(image []byte) (Tree, error) {
	if len(image) < blockSize || le.Uint16(image[1024+0x38:]) != 0xef53 {
		return nil, errors.New("it has no ext4 file system")
	}
	super := image[1024:]
	r := ext4Reader{image: image, inodesPerGroup: uint64(le.Uint32(super[0x28:])), files: Tree{}, seen: map[uint32]bool{}}
	if le.Uint32(super[0x18:]) != 2 || le.Uint16(super[0x58:]) != inodeSize || le.Uint32(super[0x60:]) != features ||
		r.inodesPerGroup == 0 {
		return nil, errors.New("its ext4 file system was not made by ctl image build")
	}
	if err := r.add("/", rootInode); err != nil {
		return nil, err
	}
	// WriteExt4 adds these two by itself.
	delete(r.files, "/")
	if len(r.files.Glob("/lost+found/*")) == 0 {
		delete(r.files, "/lost+found")
	}
	return r.files, nil
}

type ext4Reader struct {
	image          []byte
	inodesPerGroup uint64
	files          Tree
	// seen holds the inodes that were read. WriteExt4 makes no hard links, so a second visit may be a loop.
	seen map[uint32]bool
}

// part returns size bytes of data from offset on.
func part(data []byte, offset, size uint64) ([]byte, error) {
	if offset > uint64(len(data)) || size > uint64(len(data))-offset {
		return nil, errExt4Damaged
	}
	return data[offset : offset+size : offset+size], nil
}

// add adds a file, a link, or a folder with all that is in it.
func (r ext4Reader) add(name string, number uint32) error {
	node, err := r.node(number)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if !node.Mode.IsDir() {
		r.files[name] = node
		return nil
	}
	entries := node.Data
	node.Data = nil
	r.files[name] = node
	for len(entries) > 0 {
		const head = 8
		if len(entries) < head {
			return fmt.Errorf("%s: %w", name, errExt4Damaged)
		}
		child, size, nameEnd := le.Uint32(entries), int(le.Uint16(entries[4:])), head+int(entries[6])
		if size < nameEnd || size > len(entries) || bytes.ContainsRune(entries[head:nameEnd], '/') {
			return fmt.Errorf("%s: %w", name, errExt4Damaged)
		}
		if childName := string(entries[head:nameEnd]); child != 0 && childName != "." && childName != ".." {
			if err := r.add(path.Join(name, childName), child); err != nil {
				return err
			}
		}
		entries = entries[size:]
	}
	return nil
}

// node reads an inode. A folder's Data are its entries.
func (r ext4Reader) node(number uint32) (node Node, err error) {
	if r.seen[number] {
		return node, errors.New("it is a hard link, which ctl image build doesn't make")
	}
	r.seen[number] = true
	group, index := uint64(number-1)/r.inodesPerGroup, uint64(number-1)%r.inodesPerGroup
	descriptor, err := part(r.image, blockSize+group*descriptorSize, descriptorSize)
	if err != nil {
		return node, err
	}
	inode, err := part(r.image, uint64(le.Uint32(descriptor[0x8:]))*blockSize+index*inodeSize, inodeSize)
	if err != nil {
		return node, err
	}
	mode := le.Uint16(inode)
	hasOwner := le.Uint16(inode[0x2:]) != 0 || le.Uint16(inode[0x18:]) != 0 || le.Uint32(inode[0x78:]) != 0
	if hasOwner || mode&0o6000 != 0 {
		return node, errors.New("it has an owner or a set-ID bit, which ctl image build doesn't give")
	}
	node.Mode = fs.FileMode(mode) & fs.ModePerm
	if mode&0o1000 != 0 {
		node.Mode |= fs.ModeSticky
	}
	if node.Capabilities, err = capabilities(inode); err != nil {
		return node, err
	}
	if node.Data, err = r.content(inode); err != nil {
		return node, err
	}
	switch mode & 0xf000 {
	case 0x8000:
	case 0x4000:
		node.Mode |= fs.ModeDir
	case 0xa000:
		node = Link(string(node.Data))
	default:
		return node, errors.New("it is not a file, a folder or a link")
	}
	return node, nil
}

func (r ext4Reader) content(inode []byte) ([]byte, error) {
	const usesExtents = 0x80000
	size := uint64(le.Uint32(inode[0x6c:]))<<32 | uint64(le.Uint32(inode[0x4:]))
	blockMap := inode[0x28:0x64]
	if size == 0 {
		return nil, nil
	}
	if le.Uint32(inode[0x20:])&usesExtents == 0 {
		return part(blockMap, 0, size) // A short link's target is in the inode.
	}
	var blocks blockRun
	if err := r.addExtents(&blocks, blockMap, 1); err != nil {
		return nil, err
	}
	data, err := part(r.image, blocks.first*blockSize, blocks.count*blockSize)
	if err != nil {
		return nil, err
	}
	return part(data, 0, size)
}

// blockRun is the blocks of one file, which tar2ext4 writes in one piece.
type blockRun struct{ first, count uint64 }

// addExtents extends run by a node of an extent tree. Only a file above 512 MiB has a tree of depth 1.
func (r ext4Reader) addExtents(run *blockRun, node []byte, maxDepth uint16) error {
	const entrySize = 12
	depth := le.Uint16(node[6:])
	entries, err := part(node, entrySize, uint64(le.Uint16(node[2:]))*entrySize)
	if err != nil || le.Uint16(node) != 0xf30a || depth > maxDepth {
		return errExt4Damaged
	}
	for ; len(entries) > 0; entries = entries[entrySize:] {
		if depth > 0 {
			leaf, err := part(r.image, uint64(le.Uint32(entries[4:]))*blockSize, blockSize)
			if err == nil {
				err = r.addExtents(run, leaf, depth-1)
			}
			if err != nil {
				return err
			}
			continue
		}
		inFile, first := uint64(le.Uint32(entries)), uint64(le.Uint32(entries[8:]))
		if run.count == 0 {
			run.first = first
		}
		if inFile != run.count || first != run.first+run.count {
			return errors.New("it is not stored in one piece, as ctl image build stores a file")
		}
		run.count += uint64(le.Uint16(entries[4:]))
	}
	return nil
}

// capabilities returns an inode's security.capability, the only extended attribute that WriteExt4 writes. It always
// fits in the inode.
func capabilities(inode []byte) (string, error) {
	const magic, securityPrefix, name = 0xea020000, 6, "capability"
	errOther := errors.New("it has an extended attribute that ctl image build doesn't give")
	if le.Uint32(inode[0x68:]) != 0 {
		return "", errOther
	}
	// The magic number, an entry with its padded name, and the zeros that end the list.
	start := 128 + uint64(le.Uint16(inode[0x80:]))
	head, err := part(inode, start, 4+28+4)
	if err != nil || le.Uint32(head) != magic {
		return "", err
	}
	entry := head[4:]
	if int(entry[0]) != len(name) || entry[1] != securityPrefix || !strings.HasPrefix(string(entry[16:]), name) ||
		le.Uint32(entry[28:]) != 0 {
		return "", errOther
	}
	value, err := part(inode, start+4+uint64(le.Uint16(entry[2:])), uint64(le.Uint32(entry[8:])))
	return string(value), err
}
