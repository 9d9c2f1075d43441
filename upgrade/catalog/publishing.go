package catalog

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/version"
)

const (
	// linePrefix starts each line of a catalog's Publishing. To YAML these lines are comments, because the first
	// releases of monok8s refuse a catalog with a field that they don't know.
	linePrefix       = "#monok8s "
	signatureKey     = "signature: "
	publishingFormat = 1
	signedKind       = "catalog"
)

// Publishing is what `ctl catalog` keeps at the end of a catalog. Readers skip fields that they don't know.
type Publishing struct {
	Format int `json:"format"`
	// Channels has the offers of each channel, the latest last.
	Channels map[string][]Offer `json:"channels,omitempty"`
	// Serial grows with each signature.
	Serial int64 `json:"serial,omitempty"`
	// Expires is when a signed catalog counts as stale.
	Expires   time.Time `json:"expires,omitzero"`
	Signature []byte    `json:"signature,omitempty"`
}

// Offer is a version that a channel offers to a share of the clusters.
type Offer struct {
	Version version.Version `json:"version"`
	Percent int             `json:"percent"`
}

// CheckSignature requires a signature by one of the trusted keys, if there are any.
func (c Catalog) CheckSignature(trusted []image.PublicKey) error {
	return image.CheckSignature(signedKind, c.signed, c.Signature, trusted)
}

// splitText separates a catalog's Publishing from the rest of its text. signed is all but the signature's line.
func splitText(text []byte) (rest, publishing, signed []byte) {
	for line := range bytes.Lines(text) {
		// An older ctl may indent the lines when it adds a release.
		own, found := bytes.CutPrefix(bytes.TrimLeft(line, " "), []byte(linePrefix))
		if found {
			publishing = append(publishing, own...)
		} else {
			rest = append(rest, line...)
		}
		if !found || !bytes.HasPrefix(own, []byte(signatureKey)) {
			signed = append(signed, line...)
		}
	}
	return rest, publishing, signed
}

func parsePublishing(text []byte) (p Publishing, err error) {
	if err = yaml.Unmarshal(text, &p); p.Format > publishingFormat {
		return p, fmt.Errorf("they have format %d, which takes a later release of monok8s", p.Format)
	} else if err != nil {
		return p, fmt.Errorf("they are damaged: %.300s", err.Error())
	}
	for name, offers := range p.Channels {
		if err := CheckChannel(name); err != nil {
			return p, err
		}
		invalid := func(o Offer) bool { return o.Version.IsZero() || o.Percent < 0 || o.Percent > 100 }
		if slices.ContainsFunc(offers, invalid) {
			return p, fmt.Errorf("each offer of %s needs a version, and a percent from 0 to 100", name)
		}
	}
	return p, nil
}

// appendTo adds the lines to a catalog's YAML, and signs the result if there is a key.
func (p Publishing) appendTo(text []byte, key *image.PrivateKey) []byte {
	if len(p.Channels) == 0 && p.Serial == 0 {
		return text
	}
	add := func(format string, args ...any) { text = fmt.Appendf(text, linePrefix+format+"\n", args...) }
	add("format: %d # `ctl catalog` writes these lines, and nodes read them.", publishingFormat)
	if len(p.Channels) > 0 {
		add("channels:")
	}
	for _, name := range slices.Sorted(maps.Keys(p.Channels)) {
		add("  %q:", name)
		for _, offer := range p.Channels[name] {
			add("    - {version: %s, percent: %d}", offer.Version, offer.Percent)
		}
	}
	if p.Serial != 0 {
		add("serial: %d", p.Serial)
	}
	if key != nil {
		add("expires: %s", p.Expires.UTC().Format(time.RFC3339))
		add("%s%s", signatureKey, base64.StdEncoding.EncodeToString(key.Sign(signedKind, text)))
	}
	return text
}
