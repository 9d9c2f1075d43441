package image

import (
	"context"
	"errors"

	"monok8s.io/monok8s/image/manifest"
)

// Info describes a release that Inspect has verified.
type Info struct {
	manifest.Manifest
	// Size is the size of the image, and FileSize that of the release file.
	Size     int64 `json:"size"`
	FileSize int64 `json:"fileSize"`
	Chunks   int   `json:"chunks"`
	// Checksum and IndexChecksum are in the form that a catalog uses.
	Checksum      string `json:"checksum"`
	IndexChecksum string `json:"indexChecksum"`
	// Signer is the ID of the key that the signature names, or "" if there is none.
	Signer string `json:"signer,omitempty"`
	// Trusted is set when the signature was checked against a trusted key.
	Trusted bool `json:"trusted"`
}

// Inspect verifies every byte of a release file. If any keys are trusted, one
// of them must have signed it.
func Inspect(ctx context.Context, path string, trusted []PublicKey) (Info, error) {
	info, err := inspect(ctx, path, trusted, func(index, *piece) error { return nil })
	return info, withSource(path, err)
}

// inspect calls visit with each verified chunk, in order.
func inspect(ctx context.Context, path string, trusted []PublicKey, visit func(index, *piece) error) (Info, error) {
	src, err := openSource(path, sourceOptions{sum: true})
	if err != nil {
		return Info{}, err
	}
	defer src.close()
	h, _, err := readHead(ctx, src)
	if err != nil {
		return Info{}, err
	}
	if h == nil {
		return Info{}, src.contentError(errors.New("not a release but plain zstd, with no manifest or index; " +
			"decompress it and use 'ctl image pack'"))
	}
	if err := h.sealed.checkSigner(trusted); err != nil {
		return Info{}, src.contentError(err)
	}
	err = unpack(ctx, src, h.index, 0, new(localCopies), func(p *piece) error { return visit(h.index, p) })
	if err != nil {
		return Info{}, err
	}
	sum, err := src.checksum(ctx, h.fileSize()+1)
	if err != nil {
		return Info{}, err
	}
	if err := checkLength(src.summed, h.fileSize()); err != nil {
		return Info{}, src.contentError(err)
	}
	return Info{
		Manifest: h.manifest, Size: h.imageSize(), FileSize: h.fileSize(), Chunks: len(h.chunks),
		Checksum: sum.String(), IndexChecksum: h.indexChecksum().String(),
		Signer: h.sealed.signer(), Trusted: len(trusted) > 0,
	}, nil
}

// Peek returns what a file or URL claims to be, or nil for plain zstd. It reads
// only the head, and checks neither the signature nor the content.
func Peek(ctx context.Context, source string) (*manifest.Manifest, error) {
	src, err := openSource(source, sourceOptions{partial: true})
	if err != nil {
		return nil, withSource(source, err)
	}
	defer src.close()
	h, _, err := readHead(ctx, src)
	if h == nil {
		return nil, withSource(source, err)
	}
	return &h.manifest, nil
}
