package rootfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/rootfs/internal/oci"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// BuildFrom writes a release that is the release file from with another version, and with the manifests and images of
// o in place of its own. It compiles nothing, and ignores the options that describe the OS, except for Overlay.
func BuildFrom(ctx context.Context, from string, o Options) (Result, error) {
	original, err := peekRelease(ctx, from)
	if err != nil {
		return Result{}, fmt.Errorf("--from: %w", err)
	}
	if err := checkNewVersion(original, o.Version); err != nil {
		return Result{}, err
	}
	m := original
	m.Version = o.Version
	if out := o.outPath(m); image.SameFile(from, out) {
		return Result{}, fmt.Errorf("--out and --from are the same file, %s; give --out another name", out)
	}
	b := builder{Options: o}
	b.Log = cmp.Or(b.Log, io.Discard)
	if b.board, err = board.Get(m.Board); err != nil {
		return Result{}, fmt.Errorf("--from: %s: %w; use the ctl that built it", from, err)
	}
	if err := b.readUserInputs(ctx); err != nil {
		return Result{}, err
	}
	raw, err := newScratchFile(b.outPath(m))
	if err != nil {
		return Result{}, err
	}
	defer raw.remove()

	fmt.Fprintf(b.Log, "Reading %s\n", from)
	slot, err := readSlot(ctx, from, original, b.outPath(m))
	if err != nil {
		return Result{}, fmt.Errorf("--from: %w", err)
	}
	if err := b.replaceWorkload(slot); err != nil {
		return Result{}, err
	}
	if b.inventory, err = b.inheritInventory(slot, original); err != nil {
		return Result{}, fmt.Errorf("--from: %w", err)
	}
	replaceVersion(slot, original.Version, m.Version)
	for _, name := range b.overlay.Names() {
		if slot.Place(name) == paths.Ctl {
			return Result{}, fmt.Errorf("overlay %s: %s is also part of the controller's image, which --from keeps; "+
				"build from a checkout to replace it", b.Overlay, name)
		}
	}
	return b.finish(ctx, slot, raw, m, nil)
}

// peekRelease returns the manifest of a release file that can take another app.
func peekRelease(ctx context.Context, file string) (manifest.Manifest, error) {
	// Peek would also take a URL, which nothing here could verify.
	if _, err := os.Stat(file); err != nil {
		return manifest.Manifest{}, fmt.Errorf("%s is not a file on this machine: %w", image.Redact(file),
			errors.Unwrap(err))
	}
	m, err := image.Peek(ctx, file)
	switch {
	case err != nil:
		return manifest.Manifest{}, err
	case m == nil || m.Verity == nil:
		return manifest.Manifest{}, fmt.Errorf("%s is a plain block image; give a release from ctl image build", file)
	case m.Kubernetes == nil:
		return manifest.Manifest{}, fmt.Errorf("%s has no Kubernetes to run an app; it was built with --kube none", file)
	case m.Formats.Disk > disk.Format:
		return manifest.Manifest{}, fmt.Errorf("%s has disk format %d, and this ctl writes %d; use the ctl that built it",
			file, m.Formats.Disk, disk.Format)
	}
	return *m, nil
}

func checkNewVersion(original manifest.Manifest, v version.Version) error {
	next := original.Version
	next.Revision = max(next.Revision, 0) + 1
	if v.Kubernetes() != original.Kubernetes.Version {
		return fmt.Errorf("--from has Kubernetes %s, so the new release can't be called %s; try %s",
			original.Kubernetes.Version, v, next)
	}
	if v == original.Version {
		return fmt.Errorf("--from is already %s, and nodes tell releases apart by their versions; try %s", v, next)
	}
	return nil
}

// readSlot unpacks a release beside out, which verifies each chunk, and returns its files.
func readSlot(ctx context.Context, release string, m manifest.Manifest, out string) (tree.Tree, error) {
	raw, err := newScratchFile(out)
	if err != nil {
		return nil, err
	}
	defer raw.remove()
	if _, err := image.Flash(ctx, image.FlashOptions{Source: release, Dest: raw.Name()}); err != nil {
		return nil, err
	}
	data, err := os.ReadFile(raw.Name())
	if err != nil {
		return nil, err
	}
	slot, err := tree.ReadExt4(data[:min(max(m.Verity.DataSize, 0), int64(len(data)))])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", release, err)
	}
	return slot, nil
}

// replaceWorkload replaces all of the user's manifests and images in a slot.
func (b builder) replaceWorkload(slot tree.Tree) error {
	layout, userImages, err := oci.ControlPlaneLayout(slot, b.board.Arch)
	if err != nil {
		return fmt.Errorf("--from: %w", err)
	}
	if _, had := slot[paths.SlotManifests]; had && b.workload.manifests.Len() == 0 {
		fmt.Fprintln(b.Log, "Warning: --from has manifests and the new release has none, "+
			"so a node will delete their objects; give --manifests to keep them")
	}
	if userImages > 0 && b.workload.images.Empty() {
		fmt.Fprintln(b.Log, "Warning: --from has images of your own and the new release has none; "+
			"give --images to keep them")
	}
	slot.Remove(paths.SlotManifests)
	slot.Remove(paths.SlotImages)
	return errors.Join(b.workload.addTo(slot, layout), layout.AddTo(slot))
}

// replaceVersion changes the lines of os-release that the builder wrote the version in. An overlay's own lines stay.
func replaceVersion(slot tree.Tree, from, to version.Version) {
	name, _ := slot.Resolve(osRelease)
	node, ok := slot[name]
	if !ok {
		return
	}
	content := strings.Split(string(node.Data), "\n")
	for i, line := range content {
		if at := slices.Index(versionLines(from), line); at >= 0 {
			content[i] = versionLines(to)[at]
		}
	}
	node.Data = []byte(strings.Join(content, "\n"))
	slot[name] = node
}
