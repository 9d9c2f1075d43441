// Package catalog reads and extends a list of releases, resolves a request such
// as "stable" against it, and plans the path from one version to another.
package catalog

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"monok8s.io/monok8s/internal/version"
)

// Catalog is a list of releases.
type Catalog struct {
	// Stable is a version as its author wrote it, since v1.36.3 and v1.36.3-r0
	// ask for different things. It may be empty.
	Stable string
	Images []Image
	Publishing
	// signed is the text that the signature covers.
	signed []byte
}

// Image is one release file.
type Image struct {
	Version       version.Version `json:"version"`
	URL           string          `json:"url"`
	Checksum      string          `json:"checksum"`
	IndexChecksum string          `json:"indexChecksum,omitempty"`
	// Board is empty for a release that is offered to any board.
	Board string `json:"board,omitempty"`
	// Blocked prevents upgrades to this release, also as an intermediate hop.
	Blocked bool `json:"blocked,omitempty"`
}

// ForBoard returns the entries that apply to a board. An entry for that board replaces an entry of the same version
// that has no board.
func (c Catalog) ForBoard(board string) Catalog {
	own := map[version.Version]bool{}
	for _, image := range c.Images {
		if image.Board == board {
			own[image.Version] = true
		}
	}
	c.Images = slices.DeleteFunc(slices.Clone(c.Images), func(image Image) bool {
		return image.Board != board && (image.Board != "" || own[image.Version])
	})
	return c
}

// Absolute returns the catalog with its URLs resolved against base, the URL that
// it was read from. With no base, a relative URL is an error.
func (c Catalog) Absolute(base *url.URL) (Catalog, error) {
	c.Images = slices.Clone(c.Images)
	for i, image := range c.Images {
		location, err := parseURL(image.URL)
		switch {
		case err != nil:
			return Catalog{}, fmt.Errorf("images[%d].url: %w", i, err)
		case location.IsAbs():
		case base == nil:
			return Catalog{}, fmt.Errorf("images[%d].url: %s is relative, but this catalog has no URL of its own; "+
				"write the whole URL", i, quote(image.URL))
		default:
			c.Images[i].URL = base.ResolveReference(location).String()
		}
	}
	return c, nil
}

// maxURL is also the limit on an OSUpgrade's own URLs.
const maxURL = 4096

// parseURL never quotes text in its errors, since it may hold a password.
func parseURL(text string) (*url.URL, error) {
	location, err := url.Parse(text)
	switch {
	case len(text) > maxURL:
		return nil, fmt.Errorf("is longer than %d characters", maxURL)
	case err != nil || text == "" || strings.Contains(text, `\`):
		return nil, errors.New("is not a URL; write one like https://example.com/release.img.zst, " +
			"or a path relative to the catalog")
	case location.User != nil:
		return nil, errors.New("may not hold a user or password, because every node could read it")
	case location.IsAbs() && (location.Scheme != "http" && location.Scheme != "https" || location.Hostname() == ""):
		return nil, errors.New("must start with http:// or https:// and a host, or be relative to the catalog")
	}
	return location, nil
}

var checksumPattern = regexp.MustCompile(`^(?:sha256:)?([0-9a-f]{64})$`)

// ParseChecksum returns a SHA-256 as sha256: and lower-case hex. The prefix is
// optional in text.
func ParseChecksum(text string) (string, error) {
	match := checksumPattern.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return "", fmt.Errorf("%s is not a checksum; write sha256: and the 64 hex digits that sha256sum prints", quote(text))
	}
	return "sha256:" + match[1], nil
}

// quote quotes a value for an error message, and shortens it if it is long.
func quote(text string) string {
	if runes := []rune(text); len(runes) > 80 {
		text = string(runes[:80]) + "..."
	}
	return fmt.Sprintf("%q", text)
}
