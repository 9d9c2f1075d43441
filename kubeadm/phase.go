package kubeadm

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"time"

	"monok8s.io/monok8s/kubeadm/state"
)

// A phase is a piece of work that is done once, and then recorded in the journal.
type phase struct {
	name string
	// leftovers are patterns of the files that an interrupted run may have half written. They are removed first,
	// because kubeadm would trust them or fail on them.
	leftovers []string
	// secret is a setting that the phase hands to the cluster. The phase runs again when that changes.
	secret string
	work   func(context.Context) error
}

func (p phase) journalEntry() string {
	if p.secret == "" {
		return p.name
	}
	return fmt.Sprintf("%s %.6x", p.name, sha256.Sum256([]byte(p.secret)))
}

// runPhases runs the phases that the journal doesn't have yet, in order.
func runPhases(ctx context.Context, c Cluster, phases []phase) error {
	for _, p := range phases {
		if err := p.runOnce(ctx, c); err != nil {
			return fmt.Errorf("phase %s: %w", p.name, err)
		}
	}
	return nil
}

// runOnce runs the phase unless the journal has it. kubeadm syncs nothing, so the files are synced before the phase
// is recorded.
func (p phase) runOnce(ctx context.Context, c Cluster) error {
	record, err := c.journal().Load()
	if err != nil || record.IsDone(p.journalEntry()) {
		return err
	}
	start := time.Now()
	if err := p.run(ctx, c.Root); err != nil {
		return err
	}
	if err := c.Root.Sync(); err != nil {
		return err
	}
	slog.Info("kubeadm phase done", "phase", p.name, "took", time.Since(start).Round(time.Millisecond))
	return c.journal().Update(func(r *state.Record) {
		r.MarkDone(p.journalEntry())
		if r.Identity == nil {
			r.Identity = state.IdentityOf(c.Spec)
		}
	})
}

func (p phase) run(ctx context.Context, root state.Root) error {
	for _, path := range root.Glob(p.leftovers...) {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return p.work(ctx)
}

// inOrder calls each function until one fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
