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

	mu    sync.Mutex
	units []*unit // in the order of their starts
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

// Start runs a service and keeps it running. It does nothing if one of that
// name is there. A service whose program can't be started is not kept.
func (s *Supervisor) Start(service Service) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.find(service.Name) != nil {
		return nil
	}
	service.StopTimeout = cmp.Or(service.StopTimeout, defaultStopTimeout)
	log, err := OpenLog(s.logDir, service.Name)
	if err != nil {
		return fmt.Errorf("starting %s: %w", service.Name, err)
	}
	u := &unit{service: service, log: log, records: s.records, state: State{Name: service.Name}}
	first, err := u.launch()
	if err != nil {
		log.Close()
		return fmt.Errorf("starting %s: %w", service.Name, err)
	}
	u.begin(first)
	s.units = append(s.units, u)
	return nil
}

// Ensure is Start, but first stops one of that name whose command line is another.
func (s *Supervisor) Ensure(service Service) error {
	s.mu.Lock()
	u := s.find(service.Name)
	s.mu.Unlock()
	if u != nil && (u.service.Path != service.Path || !slices.Equal(u.service.Args, service.Args)) {
		s.Stop(service.Name)
	}
	return s.Start(service)
}

// Stop ends a service, waits for that, and forgets it. A slow one doesn't hold up States.
func (s *Supervisor) Stop(name string) {
	s.mu.Lock()
	u := s.find(name)
	s.mu.Unlock()
	if u == nil {
		return
	}
	u.stopped.Do(func() {
		u.halt()
		u.log.Close()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.units = slices.DeleteFunc(s.units, func(other *unit) bool { return other == u })
	})
}

// StopAll stops each service in turn, the last one started first.
func (s *Supervisor) StopAll() {
	for _, state := range slices.Backward(s.States()) {
		s.Stop(state.Name)
	}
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

	halt    func() // ends keep, and waits for it
	stopped sync.Once

	stateMu sync.Mutex
	state   State
	exited  time.Time // last, unasked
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
		u.keep(ctx, first)
	}()
}

// keep runs the service until ctx ends. A nil child is a start that failed.
func (u *unit) keep(ctx context.Context, c *child) {
	var pace Pace
	for {
		began := time.Now()
		if c != nil {
			exit := c.wait(ctx)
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
