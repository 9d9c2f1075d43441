package image

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"monok8s.io/monok8s/image/delta"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/version"
)

// PatchInfo describes a patch that Diff wrote.
type PatchInfo struct {
	File string          `json:"file"`
	Size int64           `json:"size"`
	From version.Version `json:"from"`
	To   version.Version `json:"to"`
	// Opaque lists the changed gzip files in the new image that a node couldn't compress to the same bytes. The patch
	// has their changes in compressed form, which takes more room.
	Opaque []manifest.Span `json:"opaque,omitempty"`
}

// Diff writes a patch from one release file to another. The same inputs give the same bytes. Both images are unpacked
// beside outPath meanwhile.
func Diff(ctx context.Context, basePath, nextPath, outPath string) (PatchInfo, error) {
	if SameFile(outPath, basePath) || SameFile(outPath, nextPath) {
		return PatchInfo{}, fmt.Errorf("%s is one of the releases; write the patch to another file", outPath)
	}
	if info, err := os.Stat(outPath); err == nil && !info.Mode().IsRegular() {
		return PatchInfo{}, fmt.Errorf("%s is not a regular file; name the patch file to write", outPath)
	}
	var d differ
	defer d.base.close()
	defer d.next.close()
	dir := filepath.Dir(outPath)
	if err := durable.MkdirAll(dir); err != nil {
		return PatchInfo{}, err
	}
	if err := d.base.load(ctx, basePath, dir); err != nil {
		return PatchInfo{}, err
	}
	if err := d.next.load(ctx, nextPath, dir); err != nil {
		return PatchInfo{}, err
	}
	file, err := d.diff(ctx, nextPath)
	if err != nil {
		return PatchInfo{}, err
	}
	info := PatchInfo{outPath, int64(len(file)), d.base.manifest.Version, d.next.manifest.Version, d.opaque}
	return info, durable.WriteFile(outPath, file, 0o644)
}

// differ works out a patch.
type differ struct {
	base, next unpackedImage
	plan       plan
	tree       *verityTree
	// search is the old data that the new image has no exact copy of. Changed data most likely resembles that.
	search []delta.Range
	opaque []manifest.Span
}

func (d *differ) diff(ctx context.Context, nextPath string) (file []byte, err error) {
	if err := d.describeBase(); err != nil {
		return nil, err
	}
	d.findOrigins()
	if err := d.copyHead(nextPath); err != nil {
		return nil, err
	}
	d.checkTree()
	if err := d.chooseLayers(); err != nil {
		return nil, err
	}
	packed, err := d.encodeDelta(ctx)
	if err != nil {
		return nil, err
	}
	file, err = d.plan.encode()
	return append(file, packed...), err
}

// describeBase leaves out the manifest at the end of a slot. Its signature may differ between releases of one ID.
func (d *differ) describeBase() (err error) {
	d.plan.BaseSize = d.base.imageSize()
	if v := d.base.manifest.Verity; v != nil && v.DataSize > 0 && v.DataSize < d.plan.BaseSize {
		d.plan.BaseSize = min(d.plan.BaseSize, v.DataSize+TreeSize(v.DataSize))
	}
	if err := d.base.remap(d.plan.BaseSize); err != nil {
		return err
	}
	d.plan.BaseSample, err = sample(d.plan.BaseSize, func(p []byte, offset int64) error {
		copy(p, d.base.data[offset:])
		return nil
	})
	return err
}

// findOrigins matches whole chunks by their hashes.
func (d *differ) findOrigins() {
	inBase, inNext := map[checksum]int64{}, map[checksum]int64{}
	for _, c := range slices.Backward(d.base.chunks) {
		if c.end() <= d.plan.BaseSize {
			inBase[c.hash] = c.offset
		}
	}
	for _, c := range d.next.chunks {
		var from origin
		first, seen := inNext[c.hash]
		if offset, ok := inBase[c.hash]; ok {
			from = origin{fromBase, offset - c.offset}
		} else if seen && first > 0 && c.offset-first >= repeatDistance {
			from = origin{fromDest, first - c.offset}
		}
		if !seen {
			inNext[c.hash] = c.offset
		}
		d.plan.origins = append(d.plan.origins, from)
	}
	for _, c := range d.base.chunks {
		if _, known := inNext[c.hash]; !known {
			d.search = append(d.search, delta.Range{Offset: c.offset, Size: c.size})
			inNext[c.hash] = 0 // One copy is enough.
		}
	}
}

// copyHead puts the new release's head in the plan, without the hashes that a node can compute.
func (d *differ) copyHead(nextPath string) error {
	file, err := os.Open(nextPath)
	if err != nil {
		return err
	}
	defer file.Close()
	d.plan.head = make([]byte, d.next.chunks[0].frameOffset)
	if _, err := io.ReadFull(file, d.plan.head); err != nil {
		return err
	}
	x, hash, err := d.plan.index()
	if err != nil || !slices.Equal(x.chunks, d.next.chunks) {
		return fmt.Errorf("%s changed while it was being read", nextPath)
	}
	for number, from := range d.plan.origins {
		if from.Kind == fromBase {
			clear(hash(number))
		}
	}
	return nil
}

// checkTree finds out whether a node can compute the new image's verity tree.
func (d *differ) checkTree() {
	if d.tree = newVerityTree(d.next.index); d.tree == nil {
		return
	}
	for _, c := range d.next.chunks {
		d.tree.add(c.span, d.next.data[c.offset:c.end()])
	}
	d.plan.ComputeTree = bytes.Equal(d.tree.hashes, d.next.data[d.tree.offset:d.tree.end()])
}

// chooseLayers picks the layers to compare unpacked: those that only one of the images has.
func (d *differ) chooseLayers() error {
	old, next := findLayers(d.base.data), findLayers(d.next.data)
	gone := layersMissing(old, d.base.data, next, d.next.data)
	if len(gone) == 0 {
		return nil
	}
	for _, l := range layersMissing(next, d.next.data, old, d.base.data) {
		if l.Level = l.findLevel(d.next.data); l.Level != 0 {
			d.plan.layers = append(d.plan.layers, l)
		} else {
			d.opaque = append(d.opaque, manifest.Span(l.Range))
		}
	}
	if len(d.plan.layers) == 0 {
		return nil
	}
	d.plan.baseLayers = gone
	if err := d.base.appendLayers(gone); err != nil {
		return err
	}
	d.search = append(d.search, delta.Range{Offset: d.plan.BaseSize, Size: int64(len(d.base.data)) - d.plan.BaseSize})
	return nil
}

// layersMissing returns the layers of one image that another lacks.
func layersMissing(layers []layer, image []byte, others []layer, otherImage []byte) []layer {
	has := map[checksum]bool{}
	for _, l := range others {
		has[sha256.Sum256(l.packed(otherImage))] = true
	}
	return slices.DeleteFunc(slices.Clone(layers), func(l layer) bool { return has[sha256.Sum256(l.packed(image))] })
}

// longestRun limits how much data is matched at a time, so that Diff can be cancelled.
const longestRun = 16 << 20

// encodeDelta describes the parts of the chunks that have no exact copy.
func (d *differ) encodeDelta(ctx context.Context) (packed []byte, err error) {
	encoder, err := delta.NewEncoder(d.base.data, d.search)
	if err != nil {
		return nil, err
	}
	// run joins adjacent parts. shift is that of the last chunk from the base.
	var run delta.Range
	var shift int64
	endRun := func(next int64) {
		encoder.Add(d.next.data[run.Offset:run.End()], run.Offset+shift)
		run = delta.Range{Offset: next}
	}
	var added *layer
	parts := d.plan.parts(d.next.index, d.tree)
	for number, from := range d.plan.origins {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		for _, p := range parts[number] {
			if p.Offset != run.End() || p.layer != nil || run.Size >= longestRun {
				endRun(p.Offset)
			}
			if p.layer == nil && !p.inTree {
				run.Size += p.Size
			} else if p.layer != nil && p.layer != added {
				plain := make([]byte, p.layer.PlainSize)
				if _, err := io.ReadFull(p.layer.unpack(d.next.data), plain); err != nil {
					return nil, err
				}
				encoder.Add(plain, d.plan.BaseSize)
				added = p.layer
			}
		}
		if from.Kind == fromBase {
			endRun(0)
			shift = from.Shift
		}
		if number == 0 { // Every retry needs the first chunk again.
			endRun(0)
			encoder.EndSegment()
		}
	}
	endRun(0)
	d.plan.segments, packed = encoder.Finish()
	return packed, nil
}
