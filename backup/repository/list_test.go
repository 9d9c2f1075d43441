package repository

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func day(number int) time.Time { return time.Date(2026, 1, number, 12, 0, 0, 0, time.UTC) }

func TestRetentionKeeps(t *testing.T) {
	// A backup is its day, and "e" if it has etcd, "l" if it lacks a volume, "x" if it is damaged, "+" if it stays.
	for _, c := range []struct {
		story     string
		retention Retention
		series    string
	}{
		{"the latest", Retention{Latest: 2}, "1 2 3+ 4+"},
		{"at least one", Retention{}, "1 2+ 3l+"},
		{"the last of each day", Retention{Latest: 1, Days: 3}, "1 2 2+ 3 3+ 4 4+"},
		{"days without a backup don't count", Retention{Latest: 1, Days: 2}, "1 2+ 30+"},
		{"a clock that went back", Retention{Latest: 2, Days: 2}, "19 20+ 1 1+ 1+"},
		{"a lost volume", Retention{Latest: 2}, "1 2+ 3+ 4l 5l 6l+"},
		{"etcd has moved to another node", Retention{Latest: 2}, "1e 2e+ 3e+ 4 5+ 6+"},
		{"etcd beside a lost volume", Retention{Latest: 1}, "1e+ 2el 3el+"},
		{"damage", Retention{Latest: 1}, "1x+ 2 3+ 4x+"},
	} {
		var series []Summary
		want := map[ID]bool{}
		for i, word := range strings.Fields(c.series) {
			var number int
			_, err := fmt.Sscanf(word, "%d", &number)
			require.NoError(t, err)
			s := Summary{ID: ID(fmt.Sprint(i)), Created: day(number), Lacks: strings.Count(word, "l")}
			if strings.Contains(word, "e") {
				s.Cluster = "uid"
			}
			if strings.Contains(word, "x") {
				s.Damage = "is damaged"
			}
			if series = append(series, s); strings.HasSuffix(word, "+") {
				want[s.ID] = true
			}
		}
		assert.Equal(t, want, c.retention.keeps(series), c.story)
	}
}

func TestChoose(t *testing.T) {
	backup := func(id ID, cluster string, created int) Summary {
		return Summary{ID: id, Node: string(id[:1]), Cluster: cluster, Created: day(created)}
	}
	a1, a2, worker := backup("a-1/1", "old", 9), backup("a-1/2", "old", 5), backup("w-1/1", "", 20)
	b1, b2, afresh := backup("b-1/1", "old", 10), backup("b-1/2", "old", 3), backup("a-2/1", "new", 30)
	newer := Summary{ID: "a-1/3", Damage: "has format 2"}
	for _, c := range []struct {
		story, which string
		all          []Summary
		want         ID
		failure      string
	}{
		{story: "the latest with etcd", all: []Summary{a1, worker}, want: a1.ID},
		{story: "the number counts, not the clock", all: []Summary{a1, a2}, want: a2.ID},
		{story: "another control plane took over", all: []Summary{a1, a2, b1}, want: b1.ID},
		{story: "its clock went back", all: []Summary{a1, b1, b2}, want: a1.ID},
		{story: "a backup", which: "a-1/1", all: []Summary{a1, a2}, want: a1.ID},
		{story: "a series", which: "a-1", all: []Summary{a1, a2, newer, afresh}, want: a2.ID},
		{story: "a node", which: "w", all: []Summary{a1, worker}, want: worker.ID},
		{story: "two clusters", all: []Summary{a1, afresh, b2}, failure: "--backup: a-1/1, a-2/1"},
		{story: "a node installed twice", which: "a", all: []Summary{a1, afresh}, failure: "several installations"},
		{story: "only workers", all: []Summary{worker}, failure: "no backup has a cluster's etcd"},
		{story: "only unreadable ones", all: []Summary{newer}, failure: "a-1/3 has format 2"},
		{story: "a typo", which: "x", all: []Summary{a1}, failure: `is called "x"`},
		{story: "nothing", failure: "there is no backup"},
	} {
		chosen, err := Choose(c.all, c.which)
		assert.Equal(t, c.want, chosen.ID, c.story)
		if c.failure != "" {
			assert.ErrorContains(t, err, c.failure, c.story)
		}
	}
}

func TestSecretKeyIsRefusedAsARecipientAndNotQuoted(t *testing.T) {
	_, err := ParseRecipients("age-secret-key-1private")
	require.ErrorContains(t, err, "must stay off the node")
	require.NotContains(t, err.Error(), "private")
}
