package image

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/klauspost/compress/zstd"

	"monok8s.io/monok8s/image/delta"
)

// maxPlan limits a plan, packed or not. It is enough for an image of about 16 GiB.
const maxPlan = 8 << 20

// plan is the start of a patch. It says how to make each chunk of a release from an older release's image, the base.
// The delta follows it in the file.
type plan struct {
	planFields
	// head is the release's head, with zeros for the hashes of the chunks that are copied from the base.
	head    []byte
	origins []origin
	// baseLayers are unpacked, and appended to the base, to form the delta's old data.
	baseLayers []layer
	// layers are in the delta unpacked.
	layers   []layer
	segments []delta.Segment
}

type planFields struct {
	BaseSize int64
	// BaseSample tells the base from other images without reading all of it.
	BaseSample checksum
	// ComputeTree is set if the delta leaves out the verity tree.
	ComputeTree bool
}

// origin says where a chunk comes from.
type origin struct {
	Kind originKind
	// Shift is the offset of the copy, less the chunk's own.
	Shift int64
}

type originKind uint8

const (
	fromDelta originKind = iota
	fromBase
	// fromDest repeats an earlier chunk of the release.
	fromDest
)

var errPlanInvalid = errors.New("its plan is invalid")

// encode returns the plan in its envelope.
func (p *plan) encode() ([]byte, error) {
	var body []byte
	for _, value := range []any{p.planFields, p.head, p.origins, p.baseLayers, p.layers, p.segments} {
		field, err := binary.Append(nil, le, value)
		if err != nil {
			return nil, err
		}
		body = appendField(body, field)
	}
	if len(body) > maxPlan {
		return nil, errors.New("the release has too many chunks for a patch")
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	return patchEnvelope.seal(encoder.EncodeAll(body, nil), nil)
}

// decodePlan reads the body of the envelope.
func decodePlan(packed []byte) (*plan, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxPlan))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	body, err := decoder.DecodeAll(packed, nil)
	if err != nil {
		return nil, errPlanInvalid
	}
	var p plan
	var fields []planFields
	valid := takeList(&body, &fields) && len(fields) == 1 && takeList(&body, &p.head) && takeList(&body, &p.origins) &&
		takeList(&body, &p.baseLayers) && takeList(&body, &p.layers) && takeList(&body, &p.segments)
	if !valid || len(p.head) < sniffSize {
		return nil, errPlanInvalid
	}
	p.planFields = fields[0]
	if p.BaseSize < 1 || p.BaseSize > maxImageSize || !inOrder(p.baseLayers, p.BaseSize) {
		return nil, errPlanInvalid
	}
	return &p, nil
}

// takeList removes a field from the start of body, and decodes it as a list.
func takeList[T any](body *[]byte, list *[]T) bool {
	if len(*body) < 4 || int64(le.Uint32(*body)) > int64(len(*body)-4) {
		return false
	}
	field := (*body)[4:][:le.Uint32(*body)]
	*body, *list = (*body)[4+len(field):], make([]T, len(field)/binary.Size(new(T)))
	n, err := binary.Decode(field, le, *list)
	return err == nil && n == len(field)
}

// indexOffset is where the index starts in a head: after the frame's header, the magic, the format and a length.
const indexOffset = frameHeaderSize + magicSize + 8

// index decodes the head without checking it, and returns a function that finds a chunk's hash in p.head.
func (p *plan) index() (x index, hash func(number int) []byte, err error) {
	end := indexOffset + int64(le.Uint32(p.head[indexOffset-4:]))
	if end > int64(len(p.head)) {
		return x, nil, errPlanInvalid
	}
	if x, err = decodeIndex(p.head[indexOffset:end], int64(len(p.head))); err != nil {
		return x, nil, err
	}
	entries := p.head[end-int64(len(x.chunks))*entrySize:]
	return x, func(number int) []byte { return entries[(number+1)*entrySize-sha256.Size:][:sha256.Size] }, nil
}

// headSum is the SHA-256 that ends the head, and covers its index and its signature.
func (p *plan) headSum() []byte { return p.head[len(p.head)-sha256.Size:] }

func (p *plan) decodeHead() (*head, error) {
	return decodeHead(bytes.NewReader(p.head), int64(len(p.head)))
}

// fits reports whether the plan can describe that image.
func (p *plan) fits(x index, tree *verityTree) bool {
	if len(p.origins) != len(x.chunks) ||
		slices.ContainsFunc(p.origins, func(o origin) bool { return o.Kind > fromDest }) {
		return false
	}
	if p.ComputeTree {
		return tree != nil && inOrder(p.layers, tree.offset)
	}
	return inOrder(p.layers, x.imageSize())
}

// part is a run of a chunk that comes from the delta, from one of the delta's layers, or from the verity tree.
type part struct {
	delta.Range
	// position is where the part, or all of its layer, starts in the delta's data.
	position int64
	layer    *layer
	inTree   bool
}

// parts splits each chunk that is fromDelta. The result is keyed by chunk number.
func (p *plan) parts(x index, tree *verityTree) map[int][]part {
	var special []part
	for i, l := range p.layers {
		special = append(special, part{Range: l.Range, position: -1, layer: &p.layers[i]})
	}
	if p.ComputeTree {
		hashes := delta.Range{Offset: tree.offset, Size: int64(len(tree.hashes))}
		special = append(special, part{Range: hashes, inTree: true})
	}
	special = append(special, part{Range: delta.Range{Offset: x.imageSize(), Size: 1}}) // It ends the search below.

	parts := map[int][]part{}
	var position int64
	for number, c := range x.chunks {
		for at := c.offset; at < c.end() && p.origins[number].Kind == fromDelta; {
			for special[0].End() <= at {
				special = special[1:]
			}
			next, end := part{position: position}, min(c.end(), special[0].Offset)
			if at < end {
				position += end - at
			} else {
				if special[0].position < 0 {
					special[0].position = position
					position += special[0].layer.PlainSize
				}
				next, end = special[0], min(c.end(), special[0].End())
			}
			next.Range = delta.Range{Offset: at, Size: end - at}
			parts[number], at = append(parts[number], next), end
		}
	}
	return parts
}

// samples is how many blocks sample reads.
const samples = 64

// sample hashes blocks that are spread evenly over an image of that size, from its start to its end.
func sample(size int64, read delta.ReadFunc) (checksum, error) {
	h, block := sha256.New(), make([]byte, min(size, blockSize))
	for i := range int64(samples) {
		if err := read(block, (size-int64(len(block)))*i/(samples-1)); err != nil {
			return checksum{}, err
		}
		h.Write(block)
	}
	return checksum(h.Sum(nil)), nil
}
