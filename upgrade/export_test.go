package upgrade

import (
	"context"

	"monok8s.io/monok8s/internal/journal"
)

// The tests use upgradetest, which imports this package, so they run outside it.

const HandOverAttempts = handOverAttempts

var CheckSlotUnused, NeedsHandOver = checkSlotUnused, needsHandOver

func (u Updater) Journal() journal.File[Attempt] { return u.journal() }

func (u Updater) Locked(ctx context.Context, change func() error) error { return u.locked(ctx, change) }
