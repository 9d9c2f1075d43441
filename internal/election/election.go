// Package election elects a leader among several processes, with a Lease. client-go's own election would link every
// API group into ctl, and has no ranks. It never compares two clocks: a Lease is free once the reader has seen no
// change for the Lease's duration.
package election

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/retry"
)

// These annotations of a Lease hold the holder's rank, and the name of a higher-ranked candidate that has asked for
// it.
const rankKey, successorKey = "monok8s.io/rank", "monok8s.io/successor"

// reportAfter is how long writes of the Lease must fail before that is reported.
const reportAfter = 30 * time.Second

// Leases is a client for the Leases of one namespace.
type Leases interface {
	Get(context.Context, string, metav1.GetOptions) (*coordinationv1.Lease, error)
	Create(context.Context, *coordinationv1.Lease, metav1.CreateOptions) (*coordinationv1.Lease, error)
	Update(context.Context, *coordinationv1.Lease, metav1.UpdateOptions) (*coordinationv1.Lease, error)
}

// Candidate is one process's part in an election.
type Candidate struct {
	Leases Leases
	Lease  string
	// Name must be unique among the processes that run at the same time.
	Name string
	// Duration is how long the others wait for a leader that has stopped renewing. A leader renews six times per
	// Duration. If it can't, it stops leading after five sixths of it.
	Duration time.Duration
	// Rank makes a leader hand over to a candidate that has a higher one.
	Rank func() int
	// Fit, if set, must return true before the candidate takes the Lease or asks for it.
	Fit func(context.Context) bool
	// Fallback, if set, is asked when the candidate is due to lead but can't write the Lease. If it returns true, the
	// candidate leads all the same. It may do so only while nobody can write, and for one candidate at a time.
	Fallback func(context.Context) bool
	// Report, if set, is called after each round. It gets an error while the candidate doesn't lead only because the API
	// server, which answers reads, keeps refusing its writes.
	Report func(error)
}

// campaign is the state of a running Candidate.
type campaign struct {
	Candidate
	lead func(context.Context) error
	term *term
	// renewed identifies the last renewal that was seen, and seenAt is when it was first seen.
	renewed string
	seenAt  time.Time
	// refusedSince is when the current run of refused writes began.
	refusedSince time.Time
}

// refusedWrite is the error of a write that failed for another reason than a rival's write.
type refusedWrite struct{ error }

// Run calls lead whenever the candidate wins, with a context that ends with its term. It returns once ctx ends or lead
// fails, and releases the Lease.
func (c Candidate) Run(ctx context.Context, lead func(context.Context) error) error {
	run, interval := &campaign{Candidate: c, lead: lead}, c.Duration/6
	defer run.resign(context.WithoutCancel(ctx))
	for logged := ""; ; {
		start := time.Now()
		err := run.round(ctx)
		run.report(err)
		if err == nil {
			logged = ""
		} else if ctx.Err() == nil && !apierrors.IsConflict(err) && logged != err.Error() {
			logged = err.Error()
			slog.Warn("can't take part in an election", "lease", c.Lease, "cause", err)
		}
		if run.term.over() {
			if err := run.endTerm(); err != nil {
				return err
			}
		}
		if retry.Sleep(ctx, interval-time.Since(start)) != nil {
			return nil
		}
	}
}

func (c *campaign) round(ctx context.Context) error {
	start := time.Now()
	call, cancel := context.WithTimeout(ctx, c.Duration/3)
	defer cancel()
	lease, err := c.Leases.Get(call, c.Lease, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		// A leader may not know yet that its Lease was deleted, so the new Lease is held by "nobody" until it expires.
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: c.Lease}}
		if c.term != nil || c.renewed != "" {
			c.give(lease, "nobody")
		}
		if lease, err = c.Leases.Create(call, lease, metav1.CreateOptions{}); isRefusal(err) {
			if (c.term != nil || time.Since(c.seenAt) > c.Duration && c.fit(call)) && c.fallsBack(call) {
				c.extendTerm(ctx, start)
			}
			return refusedWrite{err}
		}
	}
	if err != nil {
		return err
	}
	if renewed := fmt.Sprint(holderOf(lease), lease.Spec.RenewTime); renewed != c.renewed {
		c.renewed, c.seenAt = renewed, time.Now()
	}
	move := c.decide(lease, time.Since(c.seenAt))
	if move != hold {
		_ = c.endTerm() // It is over either way.
	}
	if move == wait || c.term == nil && move != handOver && !c.fit(call) {
		return nil
	}
	switch move {
	case ask:
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, successorKey, c.Name)
	case handOver:
		c.give(lease, lease.Annotations[successorKey])
	default:
		c.give(lease, c.Name)
	}
	_, err = c.Leases.Update(call, lease, metav1.UpdateOptions{})
	if move == hold && (err == nil || isRefusal(err) && c.fallsBack(call)) {
		c.extendTerm(ctx, start)
	}
	if isRefusal(err) {
		return refusedWrite{err}
	}
	return err
}

func isRefusal(err error) bool {
	return err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err)
}

// report passes the result of a round to Report, if it is a refusal that has lasted.
func (c *campaign) report(result error) {
	if _, refused := errors.AsType[refusedWrite](result); !refused || c.term != nil {
		c.refusedSince = time.Time{}
	} else if c.refusedSince.IsZero() {
		c.refusedSince = time.Now()
	}
	if c.refusedSince.IsZero() || time.Since(c.refusedSince) < reportAfter {
		result = nil
	}
	if c.Report != nil {
		c.Report(result)
	}
}

func (c Candidate) fit(ctx context.Context) bool { return c.Fit == nil || c.Fit(ctx) }

func (c Candidate) fallsBack(ctx context.Context) bool { return c.Fallback != nil && c.Fallback(ctx) }

// extendTerm starts or prolongs the term. It counts from the start of the round.
func (c *campaign) extendTerm(ctx context.Context, start time.Time) {
	left := c.Duration*5/6 - time.Since(start)
	if c.term == nil {
		slog.Info("leading", "lease", c.Lease)
		c.term = startTerm(ctx, left, c.lead)
	}
	c.term.expiry.Reset(left)
}

type move int

const (
	wait move = iota
	hold
	ask
	handOver
)

// decide returns the candidate's next move. silent is how long the Lease has not been renewed.
func (c Candidate) decide(lease *coordinationv1.Lease, silent time.Duration) move {
	holder, successor := holderOf(lease), lease.Annotations[successorKey]
	rank, _ := strconv.Atoi(lease.Annotations[rankKey]) // None is the lowest.
	duration := c.Duration
	if seconds := lease.Spec.LeaseDurationSeconds; seconds != nil {
		duration = time.Duration(*seconds) * time.Second
	}
	switch {
	case holder == "", silent > duration:
		return hold
	case holder == c.Name && successor != "" && successor != c.Name:
		return handOver
	case holder == c.Name:
		return hold
	case successor == "" && c.Rank() > rank:
		return ask
	}
	return wait
}

func holderOf(lease *coordinationv1.Lease) string {
	if lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

func (c Candidate) give(lease *coordinationv1.Lease, holder string) {
	now, rank := metav1.NowMicro(), c.Rank()
	if holder != holderOf(lease) {
		lease.Spec.AcquireTime = &now
	}
	if holder != c.Name {
		rank++ // At least, or it would not have asked.
	}
	lease.Spec.HolderIdentity, lease.Spec.RenewTime = &holder, &now
	lease.Spec.LeaseDurationSeconds = new(int32((c.Duration + time.Second - 1) / time.Second))
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, rankKey, strconv.Itoa(rank))
	delete(lease.Annotations, successorKey)
}

// endTerm stops lead and waits for it. It returns lead's error if lead had ended by itself.
func (c *campaign) endTerm() error {
	if c.term == nil {
		return nil
	}
	err := c.term.end()
	c.term = nil
	slog.Info("no longer leading", "lease", c.Lease)
	return err
}

// resign releases the Lease, if the API can be reached, so that the others needn't wait for it to expire.
func (c *campaign) resign(ctx context.Context) {
	_ = c.endTerm() // Run has its own cause to give.
	ctx, cancel := context.WithTimeout(ctx, min(c.Duration/3, 5*time.Second))
	defer cancel()
	lease, err := c.Leases.Get(ctx, c.Lease, metav1.GetOptions{})
	if err == nil && holderOf(lease) == c.Name {
		c.give(lease, "")
		_, err = c.Leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err != nil {
		slog.Info("can't release a Lease, so it will expire", "lease", c.Lease, "cause", err)
	}
}
