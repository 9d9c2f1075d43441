package image

import (
	"context"
	"fmt"

	"monok8s.io/monok8s/internal/text"
)

// maxSBOMSize bounds a reader's memory, whatever a manifest claims.
const maxSBOMSize = 64 << 20

// InspectWithSBOM is Inspect, and also returns the release's SBOM, or nil if it has none.
func InspectWithSBOM(ctx context.Context, path string, trusted []PublicKey) (Info, []byte, error) {
	var sbom []byte
	info, err := inspect(ctx, path, trusted, func(x index, p *piece) error {
		at := x.manifest.SBOM
		if at == nil {
			return nil
		}
		if at.Size <= 0 || at.Size > maxSBOMSize || at.Offset < 0 || at.Offset > x.imageSize()-at.Size {
			return fmt.Errorf("the manifest is invalid: its SBOM must be inside the image, and at most %s",
				text.Bytes(maxSBOMSize))
		}
		c := x.chunks[p.number]
		if from, to := max(at.Offset, c.offset), min(at.Offset+at.Size, c.end()); from < to {
			sbom = append(sbom, p.data[from-c.offset:to-c.offset]...)
		}
		return nil
	})
	if err != nil {
		return Info{}, nil, withSource(path, err)
	}
	return info, sbom, nil
}
