// Package health is the one list of what is wrong with a running node. The agent's components write to it.
// `ctl status`, `ctl doctor`, the metrics, the node's MonoKSConfig and the verdict on a trial read it.
package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"monok8s.io/monok8s/status"
)

// Rank orders problems so that a cause comes before its effects.
type Rank int

// The ranks, from first to last.
const (
	// Machine is for what everything else needs: the network, the disk and the config.
	Machine Rank = iota
	// Cause is for each status.Fault that is given to Set.
	Cause
	Service
	Step
	// Task is for work that goes on after its boot step. Set uses it.
	Task
	// Notice is for what causes no other problem.
	Notice
)

// Registry holds a node's problems. The zero value is ready to use, and safe for concurrent use.
type Registry struct {
	mu       sync.Mutex
	failures map[string]error
	sources  []source
	probes   []func(context.Context) error
}

type source struct {
	rank     Rank
	problems func() []string
}

// Set records the latest result of a piece of work. A nil error ends its problem.
// Set reports whether that changed the problem, so that a caller can log each failure once.
func (r *Registry) Set(name string, err error) (changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.failures[name]
	if err == nil {
		delete(r.failures, name)
		return old != nil
	}
	if r.failures == nil {
		r.failures = map[string]error{}
	}
	r.failures[name] = err
	return old == nil || old.Error() != err.Error()
}

// AddSource adds a function that Problems asks each time. It must be quick, and must not need a server.
func (r *Registry) AddSource(rank Rank, problems func() []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sources = append(r.sources, source{rank, problems})
}

// Problems lists all that is wrong now, with the likeliest cause of the rest first.
func (r *Registry) Problems() (problems []string) {
	r.mu.Lock()
	sources := append(slices.Clone(r.sources), source{Cause, r.knownCauses}, source{Task, r.failedWork})
	r.mu.Unlock()
	slices.SortStableFunc(sources, func(a, b source) int { return cmp.Compare(a.rank, b.rank) })
	for _, s := range sources {
		problems = append(problems, s.problems()...)
	}
	return problems
}

func (r *Registry) failedWork() (problems []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(r.failures)) {
		if _, known := errors.AsType[status.Fault](r.failures[name]); !known {
			problems = append(problems, fmt.Sprintf("%s: %s", name, r.failures[name]))
		}
	}
	return problems
}

// Faults returns the failures that are a status.Fault, in the order of status.Areas.
func (r *Registry) Faults() (faults []status.Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(r.failures)) {
		if fault, known := errors.AsType[status.Fault](r.failures[name]); known {
			faults = append(faults, fault)
		}
	}
	slices.SortStableFunc(faults, func(a, b status.Fault) int {
		return slices.Index(status.Areas, a.Area) - slices.Index(status.Areas, b.Area)
	})
	return faults
}

func (r *Registry) knownCauses() (problems []string) {
	for _, fault := range r.Faults() {
		problems = append(problems, fault.Error())
	}
	return problems
}

// AddProbe adds a check that a healthy node passes. It may ask a server, so only Probe runs it.
func (r *Registry) AddProbe(probe func(context.Context) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.probes = append(r.probes, probe)
}

const probeName = "the health check"

// Probe runs the probes in the order in which they were added, and returns the first failure.
// Problems lists that failure until a later call passes.
func (r *Registry) Probe(ctx context.Context) (err error) {
	r.mu.Lock()
	probes := slices.Clone(r.probes)
	r.mu.Unlock()
	for _, probe := range probes {
		if err = probe(ctx); err != nil {
			break
		}
	}
	if ctx.Err() == nil { // A probe that was cancelled says nothing about the node.
		r.Set(probeName, err)
	}
	return err
}
