package catalog

import (
	"errors"
	"fmt"
	"slices"

	"monok8s.io/monok8s/internal/version"
)

// ErrDowngrade is in the error for a path that would lead to a lower version.
var ErrDowngrade = errors.New("a downgrade is not allowed")

// Resolve returns the version that a channel, "latest" or a version refers to. A version without a revision refers to
// its highest revision that isn't blocked. Without a cluster's ID, only what a channel offers to all clusters counts.
func (c Catalog) Resolve(request, clusterID string) (version.Version, error) {
	switch {
	case request == "latest":
		if image, ok := c.highest(func(version.Version) bool { return true }); ok {
			return image.Version, nil
		}
		return version.Version{}, errors.New("the catalog has no release that isn't blocked")
	case CheckChannel(request) == nil:
		return c.resolveChannel(request, clusterID)
	}
	return c.resolveVersion(request)
}

func (c Catalog) resolveVersion(request string) (version.Version, error) {
	want, pinned, err := version.ParseRequest(request)
	if err != nil {
		return version.Version{}, err
	}
	image, err := c.find(request, func(v version.Version) bool {
		return v == want || !pinned && v.Kubernetes() == want && v.Revision != version.Dev
	})
	return image.Version, err
}

// Plan returns the releases that lead from one version to another: the highest
// of each minor between them, and then the target. There are none if the two
// are the same.
func (c Catalog) Plan(from, to version.Version) ([]Image, error) {
	switch {
	case from == to:
		return nil, nil
	case to.Compare(from) < 0:
		return nil, fmt.Errorf("%s is below %s: %w", to, from, ErrDowngrade)
	case to.Major != from.Major:
		return nil, fmt.Errorf("no path leads from %s to %s, which has another major version", from, to)
	}
	var path []Image
	for minor := from.Minor + 1; minor < to.Minor; minor++ {
		hop, err := c.find(fmt.Sprintf("v%d.%d", to.Major, minor), func(v version.Version) bool {
			return v.Major == to.Major && v.Minor == minor
		})
		if err != nil {
			return nil, fmt.Errorf("from %s to %s goes one minor at a time, but %w", from, to, err)
		}
		path = append(path, hop)
	}
	return c.endAt(path, to)
}

func (c Catalog) endAt(path []Image, to version.Version) ([]Image, error) {
	target, err := c.find(to.String(), func(v version.Version) bool { return v == to })
	if err != nil {
		return nil, err
	}
	return append(path, target), nil
}

// PlanBack returns the path of a downgrade within one minor version, which is always a single release.
func (c Catalog) PlanBack(from, to version.Version) ([]Image, error) {
	if !from.SameMinor(to) {
		return nil, fmt.Errorf("%s has a lower minor than %s, which takes a restore from a backup: %w",
			to, from, ErrDowngrade)
	}
	return c.endAt(nil, to)
}

// Toward returns the smallest part of the catalog that still gives the same plans to a version, on every board.
func (c Catalog) Toward(to version.Version) Catalog {
	needed := map[version.Version]bool{to: true}
	boards := map[string]bool{}
	for _, image := range c.Images {
		boards[image.Board] = true
	}
	for board := range boards {
		hops := map[int]version.Version{}
		for _, image := range c.ForBoard(board).Images {
			if v := image.Version; !image.Blocked && v.Major == to.Major && v.Minor < to.Minor && v.Compare(hops[v.Minor]) > 0 {
				hops[v.Minor] = v
			}
		}
		for _, hop := range hops {
			needed[hop] = true
		}
	}
	return Catalog{Images: slices.DeleteFunc(slices.Clone(c.Images), func(image Image) bool {
		return !needed[image.Version]
	})}
}

// find is like highest, but returns an error that mentions name if nothing matches.
func (c Catalog) find(name string, match func(version.Version) bool) (Image, error) {
	if image, ok := c.highest(match); ok {
		return image, nil
	}
	if slices.ContainsFunc(c.Images, func(image Image) bool { return match(image.Version) }) {
		return Image{}, fmt.Errorf("%s is blocked in the catalog", name)
	}
	return Image{}, fmt.Errorf("%s is not in the catalog", name)
}

// highest returns the highest matching release that isn't blocked.
func (c Catalog) highest(match func(version.Version) bool) (best Image, found bool) {
	for _, image := range c.Images {
		if !image.Blocked && match(image.Version) && (!found || image.Version.Compare(best.Version) > 0) {
			best, found = image, true
		}
	}
	return best, found
}
