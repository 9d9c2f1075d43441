package image

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"context"
	"errors"
	"io"

	"monok8s.io/monok8s/image/delta"
)

// A small change to a container image's layer changes all of its gzip data from there on, and the layer's digest
// covers that data. So a patch describes the unpacked layer, and the node compresses it again. That gives the same
// bytes only if compress/flate made them, as it does in most tools that build images. If the node's Go compresses
// differently, the chunks' hashes don't match, and they are fetched.

// layer is the deflate stream of a gzip file in an image.
type layer struct {
	delta.Range
	PlainSize int64
	// Level is the level at which compress/flate makes exactly this stream. It is 0 for a layer of the base.
	Level uint8
}

// inOrder reports whether layers follow each other, and end by limit.
func inOrder(layers []layer, limit int64) bool {
	var end, plain int64
	for _, l := range layers {
		if l.Offset < end || l.Size < 1 || l.Size > limit-l.Offset ||
			l.PlainSize < 0 || l.PlainSize > maxImageSize-plain {
			return false
		}
		end, plain = l.End(), plain+l.PlainSize
	}
	return true
}

// smallestLayer is the size below which unpacking a layer saves too little.
const smallestLayer = 16 << 10

// findLayers returns the gzip files that start on a block of an image, as every file in a slot does.
func findLayers(image []byte) (layers []layer) {
	for at := int64(0); at < int64(len(image)); at += blockSize {
		if !bytes.HasPrefix(image[at:], []byte{0x1f, 0x8b}) {
			continue
		}
		// Neither reader reads ahead in a bytes.Reader.
		rest := bytes.NewReader(image[at:])
		if _, err := gzip.NewReader(rest); err != nil {
			continue
		}
		start := int64(len(image) - rest.Len())
		plainSize, err := io.Copy(io.Discard, flate.NewReader(rest))
		if size := int64(len(image)-rest.Len()) - start; err == nil && size >= smallestLayer {
			layers = append(layers, layer{Range: delta.Range{Offset: start, Size: size}, PlainSize: plainSize})
			at = roundUp(start+size) - blockSize
		}
	}
	return layers
}

func (l layer) packed(image []byte) []byte { return image[l.Offset:l.End()] }

func (l layer) unpack(image []byte) io.Reader {
	return flate.NewReader(bytes.NewReader(l.packed(image)))
}

// findLevel returns the level that makes exactly the layer's stream, or 0. The usual levels come first.
func (l layer) findLevel(image []byte) uint8 {
	for _, level := range []uint8{6, 1, 9, 2, 3, 4, 5, 7, 8} {
		want := expected(l.packed(image))
		w, _ := flate.NewWriter(&want, int(level)) // The level is valid.
		if _, err := io.Copy(w, l.unpack(image)); err == nil && w.Close() == nil && len(want) == 0 {
			return level
		}
	}
	return 0
}

// expected is a writer that accepts only these bytes.
type expected []byte

func (e *expected) Write(p []byte) (int, error) {
	rest, ok := bytes.CutPrefix(*e, p)
	if !ok {
		return 0, errors.New("the data differs")
	}
	*e = rest
	return len(p), nil
}

// layerPacker compresses a layer from a delta's data, a little at a time.
type layerPacker struct {
	layer *layer
	// plain is the part of the delta's data that has yet to be compressed.
	plain  delta.Range
	buffer []byte
	flate  *flate.Writer
	// packed holds the image's bytes from offset.
	packed bytes.Buffer
	offset int64
}

func newLayerPacker(of part) (_ *layerPacker, err error) {
	l := &layerPacker{
		layer: of.layer, plain: delta.Range{Offset: of.position, Size: of.layer.PlainSize},
		buffer: make([]byte, 64<<10), offset: of.layer.Offset,
	}
	l.flate, err = flate.NewWriter(&l.packed, int(of.layer.Level))
	return l, err
}

// read fills p with the image's bytes at offset, which may not be before the end of the last read.
func (l *layerPacker) read(ctx context.Context, data *delta.Reader, p []byte, offset int64) error {
	for {
		l.offset += int64(len(l.packed.Next(int(min(offset-l.offset, int64(l.packed.Len()))))))
		if l.packed.Len() >= len(p) {
			copy(p, l.packed.Bytes())
			return nil
		}
		if l.plain.Size == 0 {
			return errors.New("a layer compresses to other bytes than the release has")
		}
		plain := l.buffer[:min(l.plain.Size, int64(len(l.buffer)))]
		if err := errors.Join(ctx.Err(), data.Read(plain, l.plain.Offset)); err != nil {
			return err
		}
		l.plain = delta.Range{Offset: l.plain.Offset + int64(len(plain)), Size: l.plain.Size - int64(len(plain))}
		_, _ = l.flate.Write(plain) // A bytes.Buffer takes everything.
		if l.plain.Size == 0 {
			_ = l.flate.Close()
		}
	}
}
