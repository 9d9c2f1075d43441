// Package rootfs builds a release: a base that is pruned to what a node needs, ctl, and the Kubernetes payload, as
// one sealed slot. It needs no privileges, and the same inputs give the same bytes.
package rootfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/image/sbom"
	"monok8s.io/monok8s/internal/formats"
	"monok8s.io/monok8s/internal/journal"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/internal/workload"
	"monok8s.io/monok8s/rootfs/internal/tree"
	"monok8s.io/monok8s/rootfs/payload"
)

// Options say which release to build.
type Options struct {
	Board string
	// Kube is a Kubernetes minor, such as "1.36". Without one, the release is the OS alone.
	Kube string
	// Version is by default the development version of the payload's Kubernetes.
	Version version.Version
	// Source is a checkout of monok8s.
	Source string
	// Out is the release file. A folder that exists, or a path that ends in a
	// slash, gets a file of the usual name.
	Out string
	// Overlay is a folder of files that are copied over the slot as the last step.
	Overlay string

	// Base names the distribution: by default debian, or what Rootfs says it is.
	Base string
	// Mirror is the base's package repository, and RepoKeys a folder of the keys that sign Alpine's.
	Mirror, RepoKeys string
	// Rootfs is a root file system as a tar, in place of the base's packages.
	Rootfs string
	// Tools are tars or folders that are copied over the base, in order, before it is pruned.
	Tools []string
	// Kernel, KernelConfig and DTB are files, and Modules a folder or a tar, in place of the base's.
	Kernel, KernelConfig, Modules, DTB string
	// Runtime is crio or containerd: by default crio, if the base has it.
	Runtime string
	// Manifests is a folder of the user's objects, a kustomization or a Helm chart. Images are tars of their images.
	Manifests string
	Helm      workload.HelmOptions
	Images    []string
	// RequireImages makes it an error if the manifests use an image that the release lacks.
	RequireImages bool

	image.PackOptions
	// Log, if not nil, gets a line for each step.
	Log io.Writer
}

// Result describes a release that was written.
type Result struct {
	File          string            `json:"file"`
	Manifest      manifest.Manifest `json:"manifest"`
	MissingImages []MissingImage    `json:"missingImages"`
}

// fileName returns the usual name of a release file.
func fileName(v version.Version, board string) string {
	return fmt.Sprintf("monok8s-%s-%s.img.zst", v, board)
}

// outPath returns the file that Build writes for a release.
func (o Options) outPath(m manifest.Manifest) string {
	info, err := os.Stat(cmp.Or(o.Out, "."))
	if err == nil && info.IsDir() || strings.HasSuffix(o.Out, "/") {
		return filepath.Join(o.Out, fileName(m.Version, m.Board))
	}
	return o.Out
}

// builder is one build, with its options checked.
type builder struct {
	Options
	board    board.Board
	payload  payload.Builder
	overlay  tree.Tree
	workload userWorkload
	// inventory is nil for a release that gets no SBOM.
	inventory *sbom.Inventory
}

// Build writes a release file from a checkout.
func Build(ctx context.Context, o Options) (Result, error) {
	b, err := newBuilder(ctx, o)
	if err != nil {
		return Result{}, err
	}
	m := manifest.Manifest{
		Version: b.Version, Board: b.board.Name, Arch: b.board.Arch,
		Formats: manifest.Formats{
			Release: image.Format, Disk: disk.Format, BootState: bootenv.FormatOf(b.board), Journal: journal.Format,
			HandOver: formats.HandOver, Backup: formats.Backup, Cluster: formats.Cluster, Addons: formats.Addons,
			Elections: formats.Elections,
		},
	}
	if m.Revision, m.BuildTime, err = origin(ctx, b.Source); err != nil {
		return Result{}, err
	}
	reported, err := b.checkImagesEarly()
	if err != nil {
		return Result{}, err
	}
	// Create the file now, so that an unwritable folder fails before the long build.
	raw, err := newScratchFile(b.outPath(m))
	if err != nil {
		return Result{}, err
	}
	defer raw.remove()

	pruned, err := b.pruneBase(ctx)
	if err != nil {
		return Result{}, err
	}
	slot := pruned.Files
	inBase := goProgramsIn(slot, "")
	m.Base, m.Quotas = pruned.Name, slices.Contains(pruned.Options, quotaOption)
	if err := b.addSystem(ctx, pruned, m); err != nil {
		return Result{}, err
	}
	if b.Kube != "" {
		applyOverlayCtl(slot, b.overlay)
		m.Runtime = runtimeOf(slot)
		if m.Kubernetes, err = b.addKubernetes(ctx, slot, m.Runtime); err != nil {
			return Result{}, err
		}
	}
	if b.inventory, err = b.takeInventory(ctx, pruned, inBase); err != nil {
		return Result{}, err
	}
	return b.finish(ctx, slot, raw, m, reported)
}

// finish applies the overlay, makes the last checks and writes the release. The user already knows of the missing
// images in reported.
func (b builder) finish(
	ctx context.Context, slot tree.Tree, raw scratchFile, m manifest.Manifest, reported []MissingImage,
) (result Result, err error) {
	if err := applyOverlay(slot, b.overlay); err != nil {
		return Result{}, fmt.Errorf("overlay %s: %w", b.Overlay, err)
	}
	if err := errors.Join(checkLoadable(slot, b.board), checkBootScript(slot, b.board), checkFan(slot, b.board)); err != nil {
		return Result{}, err
	}
	if result.MissingImages, err = b.checkImages(slot, reported); err != nil {
		return Result{}, err
	}
	if err := b.addSBOM(slot, m); err != nil {
		return Result{}, err
	}
	result.File = b.outPath(m)
	fmt.Fprintf(b.Log, "Packing %s\n", result.File)
	if result.Manifest, err = b.seal(slot, raw.File, m); err != nil {
		return Result{}, err
	}
	return result, image.Pack(ctx, raw.Name(), result.File, result.Manifest, b.PackOptions)
}

func newBuilder(ctx context.Context, o Options) (b builder, err error) {
	b = builder{Options: o}
	b.Log = cmp.Or(b.Log, io.Discard)
	if b.board, err = board.Get(o.Board); err != nil {
		return b, err
	}
	if b.Source, err = filepath.Abs(o.Source); err != nil {
		return b, err
	}
	if _, err := os.Stat(filepath.Join(b.Source, "rootfs", "payload")); err != nil {
		return b, fmt.Errorf("%s is not a checkout of monok8s, which a release is built from; --source names one", b.Source)
	}
	b.payload = payload.Builder{Source: b.Source, Arch: b.board.Arch, Log: b.Log}
	kube, err := b.payload.KubernetesVersion(cmp.Or(o.Kube, payload.DefaultMinor))
	if err != nil {
		return b, err
	}
	if b.Version.IsZero() {
		b.Version = kube
		b.Version.Revision = version.Dev
	}
	if o.Kube != "" && b.Version.Kubernetes() != kube {
		return b, fmt.Errorf("a release with Kubernetes %s can't be called %s; try %[1]s or %[1]s-r1", kube, b.Version)
	}
	if err := b.checkInputs(); err != nil {
		return b, err
	}
	if o.Kube == "" && (o.Manifests != "" || len(o.Images) > 0) {
		return b, errors.New("--manifests and --images need Kubernetes, which --kube none leaves out")
	}
	err = b.readUserInputs(ctx)
	return b, err
}

// readUserInputs reads the workload and the overlay.
func (b *builder) readUserInputs(ctx context.Context) (err error) {
	source := workload.Source{Path: b.Manifests, Helm: b.Helm, Kubernetes: b.Version.Kubernetes(), Log: b.Log}
	if b.workload, err = readWorkload(ctx, source, b.Images, b.board.Arch); err != nil {
		return err
	}
	if b.Overlay != "" {
		if b.overlay, err = tree.ReadDir(b.Overlay); err != nil {
			return fmt.Errorf("overlay %s: %w", b.Overlay, err)
		}
	}
	return nil
}

// scratchFile is a temporary file beside the release, because the system's temporary folder is often small.
type scratchFile struct{ *os.File }

func newScratchFile(out string) (f scratchFile, err error) {
	if err = os.MkdirAll(filepath.Dir(out), 0o755); err == nil {
		f.File, err = os.CreateTemp(filepath.Dir(out), ".slot-*")
	}
	if err != nil {
		return f, fmt.Errorf("writing %s: %w", out, err)
	}
	return f, nil
}

func (f scratchFile) remove() {
	_ = f.Close() // It is already closed if it was sealed.
	_ = os.Remove(f.Name())
}

func (b builder) seal(slot tree.Tree, raw *os.File, m manifest.Manifest) (manifest.Manifest, error) {
	if err := errors.Join(slot.WriteExt4(raw), raw.Close()); err != nil {
		return m, fmt.Errorf("making the slot's file system: %w", err)
	}
	var err error
	for name, span := range map[string]**manifest.Span{paths.BootFiles: &m.BootFiles, paths.SBOM: &m.SBOM} {
		if data, ok := slot.Read(name); ok {
			if *span, err = disk.Locate(raw.Name(), disk.File{Name: name, Data: data}); err != nil {
				return m, err
			}
		}
	}
	m, err = disk.SealSlot(raw.Name(), m, b.Key)
	if err != nil {
		return m, err
	}
	info, err := os.Stat(raw.Name())
	if err != nil {
		return m, err
	}
	if info.Size() > b.board.SlotMiB<<20 {
		return m, fmt.Errorf("the release takes %d MiB, and a slot of %s holds %d",
			info.Size()>>20+1, b.board.Name, b.board.SlotMiB)
	}
	return m, nil
}
