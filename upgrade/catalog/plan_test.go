package catalog

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"monok8s.io/monok8s/internal/version"
)

// route returns the hops as words, or the error.
func route(c Catalog, from, to string) string {
	path, err := c.Plan(version.MustParse(from), version.MustParse(to))
	if err != nil {
		return err.Error()
	}
	var hops []string
	for _, hop := range path {
		hops = append(hops, hop.Version.String())
	}
	return strings.Join(hops, " ")
}

func TestResolve(t *testing.T) {
	c := parsed(t, sample(t)+entry("v1.35.4-r2", "")+entry("v1.35.4-r10", "")+entry("v1.35.4-r11",
		"blocked: yes")+entry("v1.35.5-dev", ""))
	for request, want := range map[string]string{
		"stable":      "v1.36.3-r1",
		"latest":      "v1.37.2",
		"v1.36.3":     "v1.36.3-r1",
		"1.36.3-r0":   "v1.36.3",
		"v1.35.4":     "v1.35.4-r10",
		"v1.35.5-dev": "v1.35.5-dev",
		"v1.35.5":     "v1.35.5 is not in the catalog",
		"v1.36.4":     "v1.36.4 is blocked in the catalog",
	} {
		if got, err := c.Resolve(request, ""); err != nil {
			assert.EqualError(t, err, want)
		} else {
			assert.Equal(t, want, got.String())
		}
	}
	_, err := Catalog{}.Resolve("stable", "")
	assert.ErrorContains(t, err, "names no stable version")
	_, err = Catalog{}.Resolve("latest", "")
	assert.ErrorContains(t, err, "has no release")
}

func TestPlanGoesOneMinorAtATime(t *testing.T) {
	c := parsed(t, sample(t))
	assert.Equal(t, "v1.36.3-r1 v1.37.2", route(c, "v1.35.3", "v1.37.2"))
	assert.Equal(t, "v1.36.1", route(c, "v1.35.3", "v1.36.1"))
	assert.Equal(t, "v1.36.3", route(c, "v1.36.3-dev", "v1.36.3"))
	assert.Empty(t, route(c, "v1.36.3", "v1.36.3"))
	assert.Contains(t, route(c, "v1.33.0", "v1.35.3"), "v1.34 is not in the catalog")
	assert.Contains(t, route(c, "v1.36.3-r1", "v1.36.3"), "downgrade")
	assert.Contains(t, route(c, "v0.36.0", "v1.36.3"), "major")
}

func TestBoardsOwnEntryComesFirst(t *testing.T) {
	c := parsed(t, "images:\n"+entry("v1.36.1", "")+entry("v1.36.2", "")+entry("v1.36.2", "board: a, blocked: true")+
		entry("v1.37.0", "board: a")+entry("v1.37.0", "board: b"))
	assert.Equal(t, "v1.36.1 v1.37.0", route(c.ForBoard("a"), "v1.35.0", "v1.37.0"))
	assert.Equal(t, "v1.36.2 v1.37.0", route(c.ForBoard("b"), "v1.35.0", "v1.37.0"))
	assert.Equal(t, "v1.37.0 is not in the catalog", route(c.ForBoard("c"), "v1.35.0", "v1.37.0"))
}

func TestPinnedPartGivesTheSamePlans(t *testing.T) {
	versions := rapid.Custom(func(t *rapid.T) version.Version {
		return version.Version{
			Major: 1, Minor: rapid.IntRange(34, 37).Draw(t, "minor"), Revision: rapid.IntRange(-1, 1).Draw(t, "revision"),
		}
	})
	boards := rapid.SampledFrom([]string{"", "a", "b"})
	images := rapid.Custom(func(t *rapid.T) Image {
		return Image{
			Version: versions.Draw(t, "version"), Board: boards.Draw(t, "board"), Blocked: rapid.Bool().Draw(t, "blocked"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		c := Catalog{Images: rapid.SliceOfNDistinct(images, 10, 20, func(i Image) string {
			return i.Version.String() + i.Board
		}).Draw(t, "images")}
		from, to := version.MustParse("v1.34.0"), versions.Draw(t, "to")
		for _, board := range []string{"", "a", "b", "other"} {
			want, _ := c.ForBoard(board).Plan(from, to)
			got, _ := c.Toward(to).ForBoard(board).Plan(from, to)
			assert.Equal(t, want, got)
		}
	})
}
