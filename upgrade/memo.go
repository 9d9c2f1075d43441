package upgrade

import (
	"strings"

	"monok8s.io/monok8s/image/manifest"
)

// releaseID identifies a release, whichever slot it is in.
type releaseID string

func idOf(m manifest.Manifest) releaseID { return releaseID(m.ID()) }

// memo is the boot state's Memo, which holds what must be known without the data partition. It names releases and not
// slots, so it stays correct when a release that doesn't know it changes the boot state.
type memo struct {
	// previous was committed before the release that is committed now.
	previous releaseID
	// rescue is on trial because the committed slot is damaged.
	rescue releaseID
	// restore is on trial because the committed slot is only a guess.
	restore releaseID
}

type memoField struct {
	name string
	id   *releaseID
}

func (m *memo) fields() []memoField {
	return []memoField{{"previous", &m.previous}, {"rescue", &m.rescue}, {"restore", &m.restore}}
}

// parseMemo ignores names that it doesn't know.
func parseMemo(text string) (m memo) {
	for item := range strings.SplitSeq(text, ",") {
		name, id, _ := strings.Cut(item, ":")
		for _, field := range m.fields() {
			if field.name == name {
				*field.id = releaseID(id)
			}
		}
	}
	return m
}

func (m memo) String() string {
	var items []string
	for _, field := range m.fields() {
		if *field.id != "" {
			items = append(items, field.name+":"+string(*field.id))
		}
	}
	return strings.Join(items, ",")
}
