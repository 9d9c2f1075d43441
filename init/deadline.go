//go:build linux

package pid1

import (
	"context"
	"errors"
	"fmt"
	"time"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/uptime"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/upgrade"
)

const (
	// agentGrace lets the agent end a trial before init does, because the agent knows the cause.
	agentGrace = 15 * time.Second
	// verdictTime limits how long init tries to record a failed trial. A hung agent's locks can block that.
	verdictTime = 30 * time.Second
)

// watchDeadline sends an error if the slot is still on trial or guessed at its deadline. It works even if the agent
// hangs or crashes.
func watchDeadline(record *boot.Record) <-chan error {
	u, overdue := upgrade.Updater{Boot: *record, Root: "/"}, make(chan error, 1)
	go func() {
		deadline, ok := u.Deadline()
		if !ok {
			return
		}
		time.Sleep(deadline + agentGrace - uptime.Now())
		if err := begin(func() error { return endUnproven(u, deadline) }).wait(verdictTime); err != nil {
			overdue <- err
		}
	}()
	return overdue
}

// endUnproven ends the trial or the guess of a slot that has missed its deadline. It returns nil if the slot is
// committed.
func endUnproven(u upgrade.Updater, deadline time.Duration) error {
	if u.Guessed() {
		return fmt.Errorf("the guessed slot is not Ready after %s, so the other is next", deadline)
	}
	if !u.Trial() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	cause := errors.New("its agent did not end the trial")
	if _, err := status.Fetch(ctx, paths.StatusSocket); err != nil {
		cause = errors.New("its agent did not answer")
	}
	return u.Fail(context.Background(), bootenv.ReasonUnhealthy, fmt.Errorf("after %s, %w", deadline, cause))
}
