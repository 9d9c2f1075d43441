package image

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"monok8s.io/monok8s/image/delta"
)

// patchUnpacker makes a release's chunks as a patch says.
type patchUnpacker struct {
	*patch
	parts  map[int][]part
	data   *delta.Reader
	packer *layerPacker

	// openDest fails until the destination exists, and is not called before.
	openDest   func() (*os.File, error)
	destOffset int64
	// The chunks before maybeInPlace are looked for in the destination first.
	maybeInPlace int
}

// unpack calls deliver with each chunk, in order, once its hash has matched.
func (p *patch) unpack(ctx context.Context, o FlashOptions, deliver func(*piece) error) (err error) {
	u := patchUnpacker{patch: p, parts: p.plan.parts(p.head.index, p.tree), destOffset: o.Offset}
	u.openDest = sync.OnceValues(func() (*os.File, error) {
		file, _, err := p.files.open(o.Dest)
		return file, err
	})
	if _, err := os.Stat(o.Dest); err == nil && slices.ContainsFunc(o.Reuse, o.isDest) {
		u.maybeInPlace = len(p.head.chunks)
	} else if err == nil && o.Resume.Head == p.head.fingerprint() {
		u.maybeInPlace = o.Resume.Chunks
	}
	return pipeline{
		count: len(p.head.chunks), depth: p.depth(p.head.index),
		// The delta must be read in order. Copies are read in parallel.
		fill: func(ctx context.Context, next *piece) error {
			if p.plan.origins[next.number].Kind != fromDelta || u.findInPlace(ctx, next) {
				return nil
			}
			return u.build(ctx, next)
		},
		work: func(ctx context.Context, next *piece) error {
			if p.plan.origins[next.number].Kind != fromDelta && !u.findInPlace(ctx, next) {
				if err := u.copy(ctx, next); err != nil {
					return err
				}
			}
			if !next.inPlace && sha256.Sum256(next.data) != p.head.chunks[next.number].hash {
				return fmt.Errorf("it or its base is damaged: chunk %d of %d doesn't match its checksum in the index",
					next.number+1, len(p.head.chunks))
			}
			return nil
		},
		finish: deliver,
	}.run(ctx)
}

// findInPlace reports whether the destination has the chunk already.
func (u *patchUnpacker) findInPlace(ctx context.Context, p *piece) bool {
	c := u.head.chunks[p.number]
	p.inPlace = p.number < u.maybeInPlace && u.readDest(ctx, p, c.offset) == nil && sha256.Sum256(p.data) == c.hash
	p.reused = p.inPlace
	return p.inPlace
}

func (u *patchUnpacker) readDest(ctx context.Context, p *piece, offset int64) error {
	file, err := u.openDest()
	if err == nil {
		p.data, err = diskReader{file, u.files.pace}.read(ctx, &p.data, u.destOffset+offset, u.head.chunks[p.number].size)
	}
	return err
}

func (u *patchUnpacker) copy(ctx context.Context, p *piece) (err error) {
	c, from := u.head.chunks[p.number], u.plan.origins[p.number]
	p.reused = true
	if from.Kind == fromBase {
		p.data, err = u.base.readChunk(ctx, &p.data, c.offset+from.Shift, c.size)
		return err
	}
	if from.Shift > -repeatDistance || from.Shift < -c.offset {
		return errPlanInvalid
	}
	return u.readDest(ctx, p, c.offset+from.Shift)
}

func (u *patchUnpacker) build(ctx context.Context, p *piece) (err error) {
	if u.data == nil {
		u.data, err = delta.NewReader(u.plan.segments,
			func(p []byte, offset int64) error { return u.readDelta(ctx, p, offset) },
			func(p []byte, offset int64) error { return u.base.read(ctx, p, offset) })
		if err != nil {
			return err
		}
	}
	c := u.head.chunks[p.number]
	p.data = resize(p.data, c.size)
	for _, part := range u.parts[p.number] {
		switch data := p.data[part.Offset-c.offset:][:part.Size]; {
		case part.inTree:
			err = u.tree.fill(ctx, c.span, p.data)
		case part.layer != nil:
			err = u.packLayer(ctx, part, data)
		default:
			err = u.data.Read(data, part.position)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (u *patchUnpacker) packLayer(ctx context.Context, of part, data []byte) (err error) {
	if u.packer == nil || u.packer.layer != of.layer {
		if u.packer, err = newLayerPacker(of); err != nil {
			return err
		}
	}
	return u.packer.read(ctx, u.data, data, of.Offset)
}

func (u *patchUnpacker) readDelta(ctx context.Context, p []byte, offset int64) error {
	offset += u.deltaOffset
	r := u.src.reader(ctx, offset, offset+int64(len(p)))
	if _, err := io.ReadFull(r, p); err != nil {
		return r.explain(errors.New("it is cut off"))
	}
	return nil
}
