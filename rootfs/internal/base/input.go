package base

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"monok8s.io/monok8s/rootfs/internal/kmod"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// input is a file or a folder that the user gave. It is read once, so that the cache key and the result always come
// from the same content.
type input struct {
	// name is for messages only.
	name   string
	data   []byte
	folder tree.Tree
}

// parts are the inputs that were given. The others are nil.
type parts struct {
	rootfs, kernel, config, modules, dtb *input
	tools                                []*input
}

func (in Inputs) read() (parts, error) {
	var errs []error
	// Without keep, the path can't be a folder.
	read := func(flag, path string, keep func(name string) bool) *input {
		if path == "" {
			return nil
		}
		part := &input{name: flag + " " + path}
		info, err := os.Stat(path)
		if err == nil && info.IsDir() && keep != nil {
			part.folder, err = tree.ReadSome(path, func(name string, kind fs.FileMode) bool {
				return kind&^(fs.ModeDir|fs.ModeSymlink) == 0 && keep(name)
			})
		} else if err == nil {
			part.data, err = os.ReadFile(path)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", flag, err))
		}
		return part
	}
	p := parts{
		rootfs:  read("--rootfs", in.Rootfs, nil),
		kernel:  read("--kernel", in.Kernel, nil),
		config:  read("--kernel-config", in.KernelConfig, nil),
		modules: read("--modules", in.Modules, kmod.Reads),
		dtb:     read("--dtb", in.DTB, nil),
	}
	for _, path := range in.Tools {
		if path == "" {
			errs = append(errs, errors.New("--tools takes a tar or a folder"))
		}
		p.tools = append(p.tools, read("--tools", path, func(string) bool { return true }))
	}
	return p, errors.Join(errs...)
}

// kernelFlags returns the flags with which the user gave a kernel or a part of one.
func (p parts) kernelFlags() (flags []string) {
	for flag, part := range map[string]*input{"--kernel": p.kernel, "--modules": p.modules, "--dtb": p.dtb} {
		if part != nil {
			flags = append(flags, flag)
		}
	}
	slices.Sort(flags)
	return flags
}

// digests returns a hash of each part's content. The parts' paths don't affect it.
func (p parts) digests() ([]string, error) {
	var digests []string
	for _, part := range append([]*input{p.rootfs, p.kernel, p.config, p.modules, p.dtb}, p.tools...) {
		digest := ""
		if part != nil && part.folder != nil {
			hash := sha256.New()
			if err := part.folder.WriteTar(hash); err != nil {
				return nil, fmt.Errorf("%s: %w", part.name, err)
			}
			digest = fmt.Sprintf("%x", hash.Sum(nil))
		} else if part != nil {
			digest = fmt.Sprintf("%x", sha256.Sum256(part.data))
		}
		digests = append(digests, digest)
	}
	return digests, nil
}

// tree returns the files of a folder or a tar.
func (in *input) tree() (files tree.Tree, err error) {
	if in.folder != nil {
		return in.folder, nil
	}
	files, err = tree.ReadArchive(in.data)
	if err != nil {
		return nil, fmt.Errorf("reading it as a tar (plain, gzip, xz or zstd): %w", err)
	}
	return files, nil
}
