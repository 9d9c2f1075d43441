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
	// agentsLead lets the agent end a trial first, since it knows better why.
	agentsLead = 15 * time.Second
	// verdictTime bounds the recording of a verdict, which a hung agent's locks can block.
	verdictTime = 30 * time.Second
)

// watchDeadline yields an error if this boot is still unproven at its deadline.
// It holds whatever becomes of the agent.
func watchDeadline(record *boot.Record) <-chan error {
	u, overdue := upgrade.Updater{Boot: *record, Root: "/"}, make(chan error, 1)
	go func() {
		deadline, ok := u.Deadline()
		if !ok {
			return
		}
		time.Sleep(deadline + agentsLead - uptime.Now())
		if err := begin(func() error { return endUnproven(u, deadline) }).wait(verdictTime); err != nil {
			overdue <- err
		}
	}()
	return overdue
}

// endUnproven returns nil if the boot has proved itself.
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
