package etcd

import (
	"context"
	"errors"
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
)

// plan decides what is due, given the members' usage.
func (k *Maintenance) plan(members []Usage, now time.Time) (due work) {
	since := now.Sub(k.defragmentedAt)
	if since < 20*k.took || slices.ContainsFunc(members, Usage.Corrupt) {
		return due // No member spends more than a twentieth of its time being rewritten.
	}
	full := slices.ContainsFunc(members, Usage.Full)
	allAnswer := !slices.ContainsFunc(members, func(u Usage) bool { return u.Error != "" })
	due.compact = full || slices.ContainsFunc(members, Usage.NearQuota) && now.Sub(k.compactedAt) >= compactEvery
	for _, u := range members {
		unused := u.Size - u.InUse
		// InUse falls only at a later write, which a full etcd refuses. So any deletion is worth a try.
		// A member that is larger than another was rewritten before its compaction had ended.
		isLarger := func(other Usage) bool { return other.Error == "" && u.Size-other.Size >= u.Quota/10 }
		mayHaveShrunk := full && (u.Revision != k.revision || slices.ContainsFunc(members, isLarger))
		isUrgent := u.NearQuota() && (unused >= u.Quota/10 || mayHaveShrunk)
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

// Reclaim compacts etcd, defragments every member, and lets a full etcd take writes again, whether or not that is due.
func (m Member) Reclaim(ctx context.Context) ([]Usage, error) {
	if err := m.Compact(ctx); err != nil {
		return nil, err
	}
	members, err := m.Usage(ctx)
	if err != nil {
		return nil, err
	}
	if err := m.Defragment(ctx, members, context.Context.Err); err != nil {
		return nil, err
	}
	return m.AllowWrites(ctx)
}
