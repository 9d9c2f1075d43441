package repository

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
)

// storedSummary is a Summary as the destination has it.
type storedSummary struct {
	Summary
	// ManifestSum is that of the encrypted manifest. It tells a damaged manifest from a wrong key.
	ManifestSum sum `json:"manifestSum"`
}

// checksumField is the last of a summary in every format. Without it, a flipped bit could make pruning delete a pack.
const checksumField = `,"sha256":"`

func withChecksum(start []byte) []byte {
	return fmt.Appendf(nil, `%s%s%x"}`, start, checksumField, sha256.Sum256(start))
}

func (s storedSummary) encode() []byte {
	data, _ := json.Marshal(s) // These are plain structs.
	return withChecksum(bytes.TrimSuffix(data, []byte("}")))
}

func parseSummary(id ID, data []byte) (s storedSummary) {
	start := data[:max(bytes.LastIndex(data, []byte(checksumField)), 0)]
	isIntact := bytes.Equal(data, withChecksum(start))
	switch err := json.Unmarshal(data, &s); {
	case isIntact && s.Format > Format:
		damage := fmt.Sprintf("has format %d, and this ctl reads %d", s.Format, Format)
		return storedSummary{Summary: Summary{ID: id, Damage: damage}}
	case !isIntact || err != nil || s.Format != Format || s.ID != id || s.Damage != "":
		return storedSummary{Summary: Summary{ID: id, Damage: "is damaged"}}
	}
	return s
}
