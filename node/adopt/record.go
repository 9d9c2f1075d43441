//go:build linux

package adopt

import (
	"fmt"

	"monok8s.io/monok8s/internal/adoption"
	"monok8s.io/monok8s/internal/jsonfile"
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

// readRecord returns nil if there is none.
func readRecord(path string) (r *record, err error) {
	if err := jsonfile.Read(path, recordFormat, &r); err != nil || r == nil {
		return nil, err
	}
	// An empty or short code would let anyone in.
	if code, err := adoption.ParseCode(string(r.Code)); err != nil || code != r.Code || !adoption.IsName(r.Name) {
		return nil, fmt.Errorf("%s %w", path, jsonfile.ErrDamaged)
	}
	return r, nil
}

func (r record) write(path string) error { return jsonfile.Write(path, r, 0o600) }
