//go:build linux

package adopt

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"monok8s.io/monok8s/internal/adoption"
	"monok8s.io/monok8s/internal/durable"
)

const recordFormat = 1

// record lasts from the first boot that waits until the owner has the kubeconfig. It is on the data partition, so
// each disk of one image has its own, and a reset erases it.
type record struct {
	Format int           `json:"format"`
	Name   string        `json:"name"`
	Code   adoption.Code `json:"code"`
	// OwnerKeys are those of the config that waits. The adopted config has none.
	OwnerKeys []string `json:"ownerKeys,omitempty"`
	// Claimed is set just before an owner's config is stored. Without it, a config came some other way.
	Claimed bool `json:"claimed,omitempty"`
}

var errDamaged = errors.New("is damaged, or from a newer release")

// readRecord returns nil if there is none.
func readRecord(path string) (*record, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var r record
	err = json.Unmarshal(data, &r)
	// An empty or short code would let anyone in.
	code, codeErr := adoption.ParseCode(string(r.Code))
	if err != nil || codeErr != nil || code != r.Code || r.Format != recordFormat || !adoption.IsName(r.Name) {
		return nil, fmt.Errorf("%s %w", path, errDamaged)
	}
	return &r, nil
}

func (r record) write(path string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return durable.WriteFile(path, append(data, '\n'), 0o600)
}
