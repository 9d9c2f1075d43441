//go:build linux

package stick

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/jsonfile"
	"monok8s.io/monok8s/upgrade"
)

const (
	trialsFormat = 1
	maxTrials    = 100
	orderPrefix  = "stick-"
)

// trials are the releases from sticks that have had their chance, the oldest first. The upgrade journal can't tell,
// because it has only the latest attempt.
type trials struct {
	Format int     `json:"format"`
	Tried  []trial `json:"tried"`
}

type trial struct {
	Release releaseID `json:"release"`
	// Committed is true if the release passed. If it is not running, someone has left it on purpose.
	Committed bool   `json:"committed,omitempty"`
	Outcome   string `json:"outcome"`
}

// releaseID tells two builds of one version apart.
type releaseID string

func idOf(m manifest.Manifest) releaseID {
	text := m.Version.String()
	if m.Verity != nil {
		text += " " + m.Verity.RootHash
	}
	return releaseID(fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))))
}

// newOrderKey returns a key from which releaseOf reads the ID again, also in the next boot.
func newOrderKey(id releaseID) string { return orderPrefix + string(id) + "-" + rand.Text() }

func releaseOf(attempt upgrade.Attempt) (id releaseID, fromStick bool) {
	rest, fromStick := strings.CutPrefix(attempt.Order, orderPrefix)
	text, _, _ := strings.Cut(rest, "-")
	return releaseID(text), fromStick
}

func (t trials) find(id releaseID) (trial, bool) {
	if i := slices.IndexFunc(t.Tried, func(tried trial) bool { return tried.Release == id }); i >= 0 {
		return t.Tried[i], true
	}
	return trial{}, false
}

// with returns the trials after an attempt from a stick. An attempt counts once it has touched the running system.
// One that was cut short or refused before that says nothing about the release.
func (t trials) with(id releaseID, attempt upgrade.Attempt) trials {
	tried := slices.DeleteFunc(slices.Clone(t.Tried), func(tried trial) bool { return tried.Release == id })
	committed := attempt.Phase == upgrade.Committed
	if attempt.InProgress() || committed || attempt.Phase == upgrade.RolledBack || attempt.HandOvers > 0 {
		tried = append(tried, trial{Release: id, Committed: committed, Outcome: attempt.String()})
	}
	return trials{Format: trialsFormat, Tried: tried[max(0, len(tried)-maxTrials):]}
}

func readTrials(path string) (t trials, err error) {
	err = jsonfile.Read(path, trialsFormat, &t)
	return t, err
}

func (t trials) write(path string) error { return jsonfile.Write(path, t, 0o644) }
