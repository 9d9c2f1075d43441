package supervise

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"monok8s.io/monok8s/internal/retry"
)

// Supervisor runs services, and starts each again when it exits. Its methods
// are safe for concurrent use.
type Supervisor struct {
	logDir  string
	records records

	mu          sync.Mutex
	units       []*unit // in the order of their starts
	stoppingAll int     // the number of StopAll calls in progress
}

// New returns a Supervisor, once it has ended the services that a killed
// predecessor recorded in recordDir. It fails if the predecessor still runs.
func New(logDir, recordDir string) (*Supervisor, error) {
	records, err := claimRecords(recordDir)
	if err != nil {
		return nil, err
	}
	if err := records.endAll(); err != nil {
		return nil, err
	}
	return &Supervisor{logDir: logDir, records: records}, nil
}

// Start runs a service and keeps it running. It does nothing if a service of that name is running, and it waits for
// one that is being stopped. A service whose program can't be started is not kept.
func (s *Supervisor) Start(service Service) error { return s.start(service, false) }

// Ensure is like Start, but it replaces a running service whose command line or environment is different.
func (s *Supervisor) Ensure(service Service) error { return s.start(service, true) }

func (s *Supervisor) start(service Service, replace bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		u := s.find(service.Name)
		switch {
		case s.stoppingAll > 0:
			return fmt.Errorf("can't start %s: all services are being stopped", service.Name)
		case u == nil:
			return s.add(service)
		case !u.stopping && (!replace || u.service.sameCommand(service)):
			return nil
		}
		s.stop(u)
	}
}

// add starts a new unit. The caller holds s.mu.
func (s *Supervisor) add(service Service) error {
	service.StopTimeout = cmp.Or(service.StopTimeout, defaultStopTimeout)
	log, err := OpenLog(s.logDir, service.Name)
	if err != nil {
		return fmt.Errorf("starting %s: %w", service.Name, err)
	}
	u := &unit{service: service, log: log, records: s.records, state: State{Name: service.Name}, endRun: func() {}}
	first, err := u.launch()
	if err != nil {
		log.Close()
		return fmt.Errorf("starting %s: %w", service.Name, err)
	}
	u.begin(first)
	s.units = append(s.units, u)
	return nil
}

// Stop ends a service, waits until it has ended, and forgets it.
func (s *Supervisor) Stop(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if u := s.find(name); u != nil {
		s.stop(u)
	}
}

// Restart ends a service's present run, and does not wait for that. The service then starts again, as after any exit.
func (s *Supervisor) Restart(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if u := s.find(name); u != nil {
		u.update(func(*State) { u.endRun() })
	}
}

// StopAll stops the services in the reverse order of their starts. Until it returns, Start and Ensure fail.
func (s *Supervisor) StopAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stoppingAll++
	for len(s.units) > 0 {
		s.stop(s.units[len(s.units)-1])
	}
	s.stoppingAll--
}

// stop ends a unit and removes it. The caller holds s.mu, which stop releases while it waits, so that a slow service
// doesn't block States.
func (s *Supervisor) stop(u *unit) {
	u.stopping = true
	s.mu.Unlock()
	u.halt()
	u.log.Close()
	s.mu.Lock()
	s.units = slices.DeleteFunc(s.units, func(other *unit) bool { return other == u })
}

// States returns each service's state, in the order of their starts.
func (s *Supervisor) States() []State {
	s.mu.Lock()
	defer s.mu.Unlock()
	var states []State
	for _, u := range s.units {
		u.update(func(state *State) {
			state.Crashing = state.Restarts >= 2 && time.Since(u.exited) < time.Minute
			states = append(states, *state)
		})
	}
	return states
}

func (s *Supervisor) find(name string) *unit {
	for _, u := range s.units {
		if u.service.Name == name {
			return u
		}
	}
	return nil
}

// unit is a service under supervision.
type unit struct {
	service Service
	log     *Log
	records records

	halt     func() // ends supervise, and waits for it
	stopping bool   // guarded by the Supervisor's mutex

	stateMu sync.Mutex
	state   State
	exited  time.Time // when the service last exited without being stopped
	endRun  func()
}

func (u *unit) update(change func(*State)) {
	u.stateMu.Lock()
	defer u.stateMu.Unlock()
	change(&u.state)
}

func (u *unit) launch() (*child, error) {
	c, err := startChild(u.service, u.log, u.records)
	u.update(func(state *State) {
		if err != nil {
			state.LastExit = err.Error()
			return
		}
		state.Running, state.PID = true, c.cmd.Process.Pid
	})
	return c, err
}

func (u *unit) begin(first *child) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	u.halt = func() { cancel(); <-done }
	go func() {
		defer close(done)
		u.supervise(ctx, first)
	}()
}

// supervise runs the service until ctx ends. A nil child is a start that failed.
func (u *unit) supervise(ctx context.Context, c *child) {
	var pace Pace
	for {
		began := time.Now()
		if c != nil {
			run, endRun := context.WithCancel(ctx)
			u.update(func(*State) { u.endRun = endRun })
			exit := c.wait(run)
			endRun()
			u.update(func(state *State) {
				state.Running, state.PID = false, 0
				if ctx.Err() == nil {
					state.LastExit, u.exited = exit, time.Now()
				}
			})
			if ctx.Err() == nil {
				slog.Warn("service exited", "service", u.service.Name, "how", exit)
				fmt.Fprintf(u.log, "monok8s: %s ended (%s)\n", u.service.Name, exit)
			}
		}
		if retry.Sleep(ctx, pace.Next(time.Since(began))) != nil {
			return
		}
		u.update(func(state *State) { state.Restarts++ })
		var err error
		if c, err = u.launch(); err != nil {
			slog.Warn("service won't start", "service", u.service.Name, "error", err)
		}
	}
}
