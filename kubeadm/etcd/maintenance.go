package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Maintenance keeps etcd's databases below their quota. Only the leader's node runs it, so that one member is
// defragmented at a time. A lock in etcd could not be taken while etcd is full. The zero value is ready to use.
type Maintenance struct {
	compactedAt, defragmentedAt time.Time
	// took is how long the last defragmentation took, and revision is the one that it kept.
	took     time.Duration
	revision int64
}

// work is what one run of Maintenance does.
type work struct {
	compact    bool
	defragment []Usage
}

const (
	// compactEvery is the API server's own pace.
	compactEvery = 5 * time.Minute
	// Below leastUnused, a database that is far from its quota isn't worth the pause or the wear on the flash.
	leastUnused = 100 << 20
	tidyEvery   = 24 * time.Hour
	// restWhileFull is short, because etcd refuses writes meanwhile.
	restWhileFull = 2 * time.Minute
)

// plan decides what is due, given the members' usage.
func (k *Maintenance) plan(members []Usage, now time.Time) (due work) {
	since := now.Sub(k.defragmentedAt)
	full := slices.ContainsFunc(members, Usage.Full)
	rest := 20 * k.took // No member spends more than a twentieth of its time being rewritten.
	if full {
		rest = min(rest, max(k.took, restWhileFull))
	}
	if since < rest || slices.ContainsFunc(members, Usage.Corrupt) {
		return due
	}
	// While a member is down, the rewrite of another pauses the whole cluster.
	allAnswer := !slices.ContainsFunc(members, Usage.silent)
	due.compact = full || slices.ContainsFunc(members, Usage.NearQuota) && now.Sub(k.compactedAt) >= compactEvery
	for _, u := range members {
		unused := u.Size - u.InUse
		// InUse falls only at a later write, which a full etcd refuses. So any deletion is worth a try.
		// A member that is larger than another was rewritten before its compaction had ended.
		isLarger := func(other Usage) bool { return other.Error == "" && u.Size-other.Size >= u.Quota/10 }
		mayHaveShrunk := full && (u.Revision != k.revision || slices.ContainsFunc(members, isLarger))
		isUrgent := u.NearQuota() && (allAnswer || full) && (unused >= u.Quota/10 || mayHaveShrunk)
		isUntidy := allAnswer && since >= tidyEvery && unused >= max(leastUnused, u.Size/2)
		if isUrgent || isUntidy {
			due.defragment = append(due.defragment, u)
		}
	}
	return due
}

// Run does what is due. It returns the members' usage before and after if it has defragmented any.
func (k *Maintenance) Run(ctx context.Context, m Member) (before, after []Usage, err error) {
	members, err := m.Usage(ctx)
	if err != nil {
		return nil, nil, err
	}
	due := k.plan(members, time.Now())
	if due.compact {
		k.compactedAt = time.Now()
		if err := m.Compact(ctx); err != nil {
			return nil, nil, err
		}
	}
	if due.defragment == nil {
		if slices.ContainsFunc(members, Usage.Full) {
			_, err = m.AllowWrites(ctx)
		}
		return nil, nil, err
	}

	start := time.Now()
	err = m.Defragment(ctx, due.defragment, m.checkLeads)
	k.defragmentedAt, k.took = time.Now(), time.Since(start)
	if err != nil {
		return nil, nil, err
	}
	k.revision = due.defragment[0].Revision
	after, err = m.AllowWrites(ctx)
	return members, after, err
}

func (m Member) checkLeads(ctx context.Context) error {
	own, err := m.OwnUsage(ctx)
	if err == nil && !own.Leader {
		return errors.New("another member now leads etcd, and its node takes over")
	}
	return err
}

// checkAllAnswer keeps two members from being rewritten at once. One that is being rewritten doesn't answer.
func (m Member) checkAllAnswer(ctx context.Context) error {
	members, err := m.Usage(ctx)
	if i := slices.IndexFunc(members, Usage.silent); i >= 0 {
		return fmt.Errorf("%s doesn't answer, and may be being defragmented already; try again later", members[i].Name)
	}
	return err
}

// Reclaim compacts etcd, defragments every member, and lets a full etcd take writes again, whether or not that is due.
func (m Member) Reclaim(ctx context.Context) ([]Usage, error) {
	if err := m.Compact(ctx); err != nil {
		return nil, err
	}
	members, err := m.Usage(ctx)
	if err != nil {
		return nil, err
	}
	if err := m.Defragment(ctx, members, m.checkAllAnswer); err != nil {
		return nil, err
	}
	return m.AllowWrites(ctx)
}
