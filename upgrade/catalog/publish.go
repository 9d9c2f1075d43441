package catalog

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/internal/yamlfile"
)

// maxOffers limits how far back a channel can go when versions are blocked.
const maxOffers = 20

// Add lists a release, and creates the file if it is missing. An entry of the same version and board is updated, and
// stays blocked if it was. With stable, exactly this revision becomes stable.
func (f File) Add(image Image, stable bool) error {
	if _, err := parseURL(image.URL); err != nil {
		return fmt.Errorf("the release's URL %w", err)
	}
	return f.edit(true, func(d *draft) error {
		if stable && d.Channels[Stable] != nil {
			d.offer(Stable, Offer{image.Version, 100})
		} else if stable {
			d.setStable(image.Version)
		}
		list := child(d.root, "images")
		if len(list.Content) == 0 {
			*list = yaml.Node{Kind: yaml.SequenceNode}
		}
		i := slices.IndexFunc(d.Images, func(old Image) bool {
			return old.Version == image.Version && old.Board == image.Board
		})
		if i < 0 {
			i, list.Content = len(list.Content), append(list.Content, &yaml.Node{Kind: yaml.MappingNode})
		} else if stable && d.Images[i].Blocked {
			return fmt.Errorf("%s is blocked, so it can't be stable; remove its blocked line first", image.Version)
		}
		entry := list.Content[i]
		set(entry, "version", image.Version.String())
		set(entry, "url", image.URL)
		set(entry, "checksum", image.Checksum)
		set(entry, "indexChecksum", image.IndexChecksum)
		set(entry, "board", image.Board)
		return nil
	})
}

// Promote has a channel offer a version to a share of the clusters. The others keep the channel's earlier offers.
func (f File) Promote(channel string, offer Offer) error {
	return f.edit(false, func(d *draft) error {
		if _, err := d.endAt(nil, offer.Version); err != nil {
			return err
		}
		d.offer(channel, offer)
		return nil
	})
}

// Block withdraws a version on every board. Each channel goes back to its earlier offer.
func (f File) Block(v version.Version) error {
	return f.edit(false, func(d *draft) error {
		if !slices.ContainsFunc(d.Images, func(image Image) bool { return image.Version == v }) {
			return fmt.Errorf("%s is not in the catalog", v)
		}
		stable, _ := d.resolveVersion(d.Stable) // Without one it is zero.
		for i, entry := range yamlfile.Resolve(child(d.root, "images")).Content {
			if d.Images[i].Version == v {
				d.Images[i].Blocked = true
				*child(yamlfile.Resolve(entry), "blocked") = yaml.Node{Kind: yaml.ScalarNode, Value: "true"}
			}
		}
		if stable == v {
			d.restoreStable()
		}
		return nil
	})
}

// Sign signs the catalog as it is.
func (f File) Sign() error { return f.edit(false, func(*draft) error { return nil }) }

func (d *draft) offer(channel string, offer Offer) {
	offers := d.Channels[channel]
	stable, noStable := d.resolveVersion(d.Stable)
	if channel == Stable && noStable == nil && !slices.Contains(offers, Offer{stable, 100}) {
		offers = append(offers, Offer{stable, 100}) // A block may go back to it.
	}
	offers = append(slices.DeleteFunc(offers, func(old Offer) bool {
		// An offer to all clusters ends those to a few.
		return old.Version == offer.Version || offer.Percent == 100 && old.Percent < 100
	}), offer)
	if d.Channels == nil {
		d.Channels = map[string][]Offer{}
	}
	d.Channels[channel] = offers[max(0, len(offers)-maxOffers):]
	switch {
	case channel != Stable:
	case offer.Percent == 100:
		d.setStable(offer.Version)
	case stable == offer.Version:
		set(d.root, "stable", "")
		d.restoreStable()
	case noStable == nil:
		d.setStable(stable) // Without a revision, the field could come to mean this very offer.
	}
}

// restoreStable sets the field to the last version that was offered to all clusters and is not blocked, if any.
func (d *draft) restoreStable() {
	for _, offer := range d.Channels[Stable] {
		if offer.Percent == 100 && d.Offers(offer.Version) {
			d.setStable(offer.Version)
		}
	}
}

func (d *draft) setStable(v version.Version) {
	text := v.String()
	if v.Revision == 0 {
		text += "-r0" // Or the next revision would become stable just by being added.
	}
	set(d.root, "stable", text)
}
