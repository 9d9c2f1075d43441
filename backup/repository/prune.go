package repository

import (
	"context"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"
	"time"

	"monok8s.io/monok8s/backup/destination"
	"monok8s.io/monok8s/internal/text"
)

// Retention says which backups of a series stay.
type Retention struct {
	// Latest is how many of the newest stay, and Days for how many days the last of each does.
	Latest, Days int
}

// keeps returns the backups that stay. Only whole ones count, and only days that have one. So neither a node that has
// lost a volume nor a wrong clock can push the good backups out. Those with etcd are counted by themselves too, because
// another control plane may have taken over saving it.
func (r Retention) keeps(series []Summary) map[ID]bool {
	kept := map[ID]bool{}
	for _, counts := range []func(Summary) bool{
		func(s Summary) bool { return s.Lacks == 0 },
		func(s Summary) bool { return s.Cluster != "" },
	} {
		latest, days := 0, map[string]bool{}
		for _, s := range slices.Backward(series) {
			if s.Damage != "" || !counts(s) {
				continue
			}
			day := s.Created.UTC().Format(time.DateOnly)
			if latest++; latest <= max(r.Latest, 1) || !days[day] && len(days) < r.Days {
				kept[s.ID] = true
			}
			days[day] = true
		}
	}
	for i, s := range series {
		if s.Damage != "" || i == len(series)-1 {
			kept[s.ID] = true
		}
	}
	return kept
}

// prune deletes the backups of a series that have had their time, and then each object that no backup needs, except
// the spared packs. It may be cut off at any point.
func (r Retention) prune(
	ctx context.Context, store destination.Store, series string, all []Summary, spared iter.Seq[string],
) error {
	kept, needed := r.keeps(all), map[string]bool{}
	for pack := range spared {
		needed[packObject(series, pack)] = true
	}
	for _, s := range all {
		if s.Damage != "" {
			return fmt.Errorf("nothing is pruned, because %s %s; delete it to go on",
				text.Printable(s.ID.object(summarySuffix)), s.Damage)
		}
	}
	for _, s := range all {
		if !kept[s.ID] {
			if err := store.Delete(ctx, s.ID.object(summarySuffix)); err != nil {
				return err
			}
			continue
		}
		needed[s.ID.object(summarySuffix)], needed[s.ID.object(manifestSuffix)] = true, true
		for pack := range s.Packs {
			needed[packObject(series, pack)] = true
		}
	}
	for _, folder := range []string{backupsFolder, packsFolder} {
		objects, err := store.List(ctx, path.Join(folder, series))
		for _, object := range objects {
			if err == nil && !needed[object.Name] && !strings.HasSuffix(object.Name, summarySuffix) {
				err = store.Delete(ctx, object.Name)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
