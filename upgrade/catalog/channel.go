package catalog

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"monok8s.io/monok8s/internal/version"
)

// ErrNoChannel means that a request names a channel that the catalog doesn't have.
var ErrNoChannel = errors.New("the catalog has no channel")

// Stable is the channel that a catalog's field of that name sets.
const Stable = "stable"

var (
	channelPattern = regexp.MustCompile(`^[a-z][-a-z0-9]{0,62}$`)
	likeAVersion   = regexp.MustCompile(`^v[0-9]`)
)

// CheckChannel returns an error if a channel can't have that name.
func CheckChannel(name string) error {
	switch {
	case name == "latest":
		return errors.New("latest always means the highest release, so no channel can have that name")
	case !channelPattern.MatchString(name) || likeAVersion.MatchString(name):
		return fmt.Errorf("%s is not a channel's name; write one like beta, of lower-case letters, digits and dashes",
			quote(name))
	}
	return nil
}

// Share returns the lowest percent at which a cluster is offered a version, from 1 to 100. It must never change, or
// raising a percent would drop some clusters. A cluster without an ID comes last.
func Share(clusterID string) int {
	if clusterID == "" {
		return 100
	}
	hash := sha256.Sum256([]byte(clusterID))
	return int(binary.BigEndian.Uint64(hash[:])%100) + 1
}

// resolveChannel returns the latest offer that includes a cluster and is not blocked.
func (c Catalog) resolveChannel(name, clusterID string) (version.Version, error) {
	offers, found := c.Channels[name]
	if !found && name != Stable {
		names := slices.Compact(slices.Sorted(slices.Values(append(slices.Collect(maps.Keys(c.Channels)), Stable))))
		return version.Version{}, fmt.Errorf("%w %s; it has %s", ErrNoChannel, name, strings.Join(names, ", "))
	}
	// The field may have been edited since, and older nodes read nothing else. So it replaces the offers to everyone.
	floor, _ := version.Parse(c.Stable) // Without the field it is zero.
	for _, offer := range slices.Backward(offers) {
		replaced := name == Stable && (offer.Percent == 100 || offer.Version.Compare(floor) <= 0)
		if !replaced && Share(clusterID) <= offer.Percent && c.Offers(offer.Version) {
			return offer.Version, nil
		}
	}
	switch {
	case found && (name != Stable || c.Stable == ""):
		return version.Version{}, fmt.Errorf("the channel %s offers this cluster no version yet", name)
	case c.Stable == "":
		return version.Version{}, errors.New("the catalog names no stable version; ask for latest or for a version")
	}
	v, err := c.resolveVersion(c.Stable)
	if err != nil {
		err = fmt.Errorf("stable: %w", err)
	}
	return v, err
}

// Offers reports whether the catalog has a release of exactly that version that is not blocked.
func (c Catalog) Offers(v version.Version) bool {
	_, found := c.highest(func(other version.Version) bool { return other == v })
	return found
}
