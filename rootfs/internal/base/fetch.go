package base

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/rootfs/internal/cache"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// recipe is part of a pruned base's name in the cache. Raise it when the code
// makes something else of the same Base and Needs.
const recipe = "1"

const archive = "root.tar"

// Get returns the base, cut down to n. An empty mirror is mmdebstrap's default.
// The packages are fetched once and then come from the cache, as does the result.
func (b Base) Get(ctx context.Context, n Needs, mirror string, log io.Writer) (tree.Tree, error) {
	args := []string{
		"--variant=extract", "--format=tar", "--architectures=" + n.Arch,
		"--include=" + strings.ReplaceAll(strings.Join(b.Packages, ","), "$ARCH", n.Arch),
	}
	name := fmt.Sprintf("base/%s-%s-%s", b.Name, n.Arch, cache.Key(append(args, b.Suite, mirror)...))
	whole, err := cache.Entry(ctx, name, func(dir string) error {
		fmt.Fprintf(log, "Fetching %s %s for %s (about a minute the first time)\n", b.Name, b.Suite, n.Arch)
		return b.fetch(ctx, args, mirror, filepath.Join(dir, archive))
	})
	if err != nil {
		return nil, err
	}
	// Inside the whole base's entry, it goes when that is removed to get newer packages.
	pruned, err := cache.Entry(ctx, name+"/pruned-"+cache.Key(recipe, fmt.Sprintf("%q %q", b, n)), func(dir string) error {
		fmt.Fprintf(log, "Pruning %s\n", b.Name)
		root, err := read(whole)
		if err != nil {
			return err
		}
		if root, err = b.prune(root, n); err != nil {
			return err
		}
		return durable.Write(filepath.Join(dir, archive), 0o644, func(f *os.File) error { return root.WriteTar(f) })
	})
	if err != nil {
		return nil, err
	}
	return read(pruned)
}

func (b Base) fetch(ctx context.Context, args []string, mirror, out string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	// Nothing is run inside the base, so a user needs no namespace of their own.
	mode := "--mode=chrootless"
	if os.Geteuid() == 0 {
		mode = "--mode=root"
	}
	args = append(args, mode, "--", b.Suite, out)
	if mirror != "" {
		args = append(args, mirror)
	}
	_, err := command.Run(ctx, "mmdebstrap", args...)
	if errors.Is(err, exec.ErrNotFound) {
		return errors.New("the Debian base needs mmdebstrap; run: sudo apt-get install mmdebstrap debian-archive-keyring")
	}
	if err != nil {
		return fmt.Errorf("fetching %s %s (--mirror names another source): %w", b.Name, b.Suite, err)
	}
	return nil
}

func read(entry string) (tree.Tree, error) {
	f, err := os.Open(filepath.Join(entry, archive))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	root, err := tree.ReadTar(bufio.NewReader(f))
	if err != nil {
		return nil, fmt.Errorf("the cached base is damaged: %w; remove %s", err, entry)
	}
	return root, nil
}
