package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"monok8s.io/monok8s/backup/destination"
	"monok8s.io/monok8s/internal/text"
)

// List returns the backups of a series, or with "" of all, by series and from the oldest.
func List(ctx context.Context, store destination.Store, series string) (all []Summary, err error) {
	objects, err := store.List(ctx, path.Join(backupsFolder, series))
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		id, isSummary := strings.CutSuffix(strings.TrimPrefix(object.Name, backupsFolder+"/"), summarySuffix)
		if !isSummary {
			continue
		}
		data, err := store.Get(ctx, object.Name)
		if errors.Is(err, fs.ErrNotExist) { // Its node has just pruned it.
			continue
		} else if err != nil && !errors.Is(err, destination.ErrTooLarge) {
			return nil, err
		}
		all = append(all, parseSummary(ID(id), data).Summary)
	}
	slices.SortFunc(all, func(a, b Summary) int { return cmp.Compare(a.ID, b.ID) })
	return all, nil
}

// Choose returns the latest backup that which names: a backup, a series or a node. With "", that is the latest that
// has etcd. It refuses to guess between clusters, because a box that was installed afresh has a newer and empty one.
func Choose(all []Summary, which string) (Summary, error) {
	lastOfSeries, unreadable := map[string]Summary{}, ""
	for _, s := range all {
		switch series := s.ID.Series(); {
		case which == string(s.ID):
			return s, nil
		case s.Damage != "":
			unreadable = fmt.Sprintf(" (the summary of %s %s)", text.Printable(string(s.ID)), s.Damage)
		case which == "" && s.Cluster != "", which != "" && (which == s.Node || which == series):
			lastOfSeries[series] = s
		}
	}
	// Within a series the numbers give the order. Only between two series do the clocks.
	latest := map[string]Summary{}
	for _, series := range slices.Sorted(maps.Keys(lastOfSeries)) {
		s, installation := lastOfSeries[series], series
		if which == "" {
			installation = s.Cluster
		}
		if other, found := latest[installation]; !found || s.Created.After(other.Created) {
			latest[installation] = s
		}
	}
	var chosen Summary
	var choices []string
	for _, s := range latest {
		chosen, choices = s, append(choices, text.Printable(string(s.ID)))
	}
	switch {
	case len(all) == 0:
		return Summary{}, errors.New("there is no backup")
	case len(choices) == 0 && which == "":
		return Summary{}, fmt.Errorf("no backup has a cluster's etcd%s; choose one with --backup", unreadable)
	case len(choices) == 0:
		return Summary{}, fmt.Errorf("no backup, series or node is called %q%s; `ctl backup list` shows them",
			which, unreadable)
	case len(choices) > 1:
		slices.Sort(choices)
		return Summary{}, fmt.Errorf("there are backups of several installations; choose one with --backup: %s",
			strings.Join(choices, ", "))
	}
	return chosen, nil
}

func nextID(series string, earlier []Summary, now time.Time) ID {
	last := 0
	for _, s := range earlier {
		digits, _, _ := strings.Cut(path.Base(string(s.ID)), "-")
		number, _ := strconv.Atoi(digits) // Another kind of name counts as 0.
		last = max(last, number)
	}
	return ID(fmt.Sprintf("%s/%08d-%s", series, last+1, now.UTC().Format("20060102T150405Z")))
}
