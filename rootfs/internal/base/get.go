package base

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"monok8s.io/monok8s/internal/cache"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// cacheVersion is part of a pruned base's cache key. Raise it when the code produces different files from the same
// inputs and Needs.
const cacheVersion = "5"

// metadataFile is the file in a cache entry that holds every field of a Pruned but Files.
const metadataFile = "cut.json"

// Inputs are where a base comes from, named as the flags of image build are. Any may be empty.
type Inputs struct {
	Base, Mirror, RepoKeys, Rootfs     string
	Tools                              []string
	Kernel, KernelConfig, Modules, DTB string
	// Kube is the Kubernetes minor, which may choose among packages.
	Kube string
}

// Check finds the inputs that contradict each other.
func (in Inputs) Check() error {
	if in.Rootfs == "" {
		_, err := named(in.Base)
		return err
	}
	if in.Mirror != "" || in.RepoKeys != "" {
		return errors.New("--rootfs takes the place of the packages, so --mirror and --repo-keys would do nothing; " +
			"leave them out")
	}
	if in.Base != "" && !osReleaseID.MatchString("ID="+in.Base) {
		return fmt.Errorf("--base %q is not a distribution's ID, such as alpine", in.Base)
	}
	return nil
}

func named(name string) (Source, error) {
	for _, b := range []Source{Debian, Alpine} {
		if name == "" || name == b.Distribution {
			return b, nil
		}
	}
	return Source{}, fmt.Errorf("unknown base %q; debian and alpine can be fetched, and --rootfs takes any other", name)
}

// Get returns the base, pruned to n. Its error lists everything that is missing. Both the fetched packages and the
// result are cached.
func Get(ctx context.Context, in Inputs, n Needs, log io.Writer) (Pruned, error) {
	p, err := in.read()
	if err != nil {
		return Pruned{}, err
	}
	digests, err := p.digests()
	if err != nil {
		return Pruned{}, err
	}
	name, folder, root := in.Base, "rootfs", func() (tree.Tree, error) { return readRootfs(p.rootfs) }
	if p.rootfs == nil {
		b, err := named(in.Base)
		if err != nil {
			return Pruned{}, err
		}
		whole, err := b.Fetch(ctx, Request{
			Arch: n.Arch, Mirror: in.Mirror, Keys: in.RepoKeys, Kernel: p.kernel == nil && !n.HostKernel, Kube: in.Kube,
			Firmware: n.FirmwarePackages,
		}, log)
		if err != nil {
			return Pruned{}, err
		}
		// The result is stored inside the whole base's entry, so that removing that entry removes it too.
		name, folder, root = b.Distribution, filepath.Base(whole), func() (tree.Tree, error) { return read(whole) }
	}
	key := cache.Key(append(digests, cacheVersion, fmt.Sprintf("%#v", n))...)
	entry, err := cache.Entry(ctx, "base/"+folder+"/pruned-"+key, func(dir string) error {
		fmt.Fprintf(log, "Pruning %s\n", cmp.Or(in.Rootfs, name))
		whole, err := root()
		if err != nil {
			return err
		}
		c, err := prune(whole, p, n)
		if err != nil {
			return err
		}
		return c.write(dir)
	})
	if err != nil {
		return Pruned{}, err
	}
	c, err := readPruned(entry)
	c.Name = cmp.Or(name, c.Name)
	return c, err
}

func readRootfs(in *input) (tree.Tree, error) {
	root, err := in.tree()
	if err == nil && !slices.ContainsFunc(searchPath, func(dir string) bool { _, ok := root[dir]; return ok }) {
		err = errors.New("it has no bin or usr/bin at its top, so it is not a root file system")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in.name, err)
	}
	return root, nil
}

func (c Pruned) write(dir string) error {
	return errors.Join(
		durable.Write(filepath.Join(dir, metadataFile), 0o644, func(f *os.File) error {
			return json.NewEncoder(f).Encode(c)
		}),
		durable.Write(filepath.Join(dir, archive), 0o644, func(f *os.File) error { return c.Files.WriteTar(f) }),
	)
}

func readPruned(entry string) (c Pruned, err error) {
	data, err := os.ReadFile(filepath.Join(entry, metadataFile))
	if err == nil {
		err = json.Unmarshal(data, &c)
	}
	if err != nil {
		return c, damaged(entry, err)
	}
	c.Files, err = read(entry)
	return c, err
}

func read(entry string) (tree.Tree, error) {
	f, err := os.Open(filepath.Join(entry, archive))
	if err != nil {
		return nil, damaged(entry, err)
	}
	defer f.Close()
	root, err := tree.ReadTar(bufio.NewReader(f))
	if err != nil {
		return nil, damaged(entry, err)
	}
	return root, nil
}

func damaged(entry string, err error) error {
	return fmt.Errorf("the cached base is damaged: %w; remove %s", err, entry)
}
