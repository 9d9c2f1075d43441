package seed

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"monok8s.io/monok8s/internal/durable"
)

// Extract copies a program out of one of the control plane's images, whose layers are not compressed.
func (l Layout) Extract(ref, program, dest string) error {
	manifest, err := l.manifestOf(ref)
	if err != nil {
		return err
	}
	for _, layer := range manifest.Layers {
		if err := extract(l.blobPath(layer.Digest), program, dest); !errors.Is(err, io.EOF) {
			return err
		}
	}
	return fmt.Errorf("%s has no %s", ref, program)
}

func extract(layer, program, dest string) error {
	file, err := os.Open(layer)
	if err != nil {
		return err
	}
	defer file.Close()
	for archive := tar.NewReader(file); ; {
		entry, err := archive.Next()
		if err != nil {
			return err
		}
		if path.Join("/", entry.Name) == program {
			return durable.Copy(dest, archive, 0o755)
		}
	}
}
