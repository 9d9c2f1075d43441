//go:build linux

package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/cgroup"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/supervise"
)

// Supervisor runs programs, and starts each again when it exits.
type Supervisor interface {
	Ensure(supervise.Service) error
	Stop(name string)
	States() []supervise.State
}

// Services owns the services of the user's config.
type Services struct {
	Host       *host.Host
	Supervisor Supervisor

	started []string
}

// Start is the step that runs the config's services, and stops those that have left it.
func (s *Services) Start(context.Context) error {
	wanted := s.Host.Spec().Services
	for _, name := range s.started {
		if !slices.ContainsFunc(wanted, func(w v1alpha1.ServiceSpec) bool { return w.Name == name }) {
			s.Supervisor.Stop(name)
		}
	}
	s.started = nil
	var errs []error
	for _, w := range wanted {
		s.started = append(s.started, w.Name)
		service := supervise.Service{Name: w.Name, Path: w.Command[0], Args: w.Command[1:], Prepare: s.unprotect}
		errs = append(errs, s.Supervisor.Ensure(service))
	}
	return errors.Join(errs...)
}

// unprotect takes the system's protection from a user's service, which may leak memory like any pod.
func (s *Services) unprotect(pid int) error {
	group := cgroup.Root(s.Host.Root).Child(cgroup.Services)
	if s.Host.Hosted() || !group.Has("cgroup.procs") {
		return nil
	}
	return group.Add(pid, 0)
}

// Problems names every supervised program that is down or keeps stopping, the kubelet and the runtime included.
func (s *Services) Problems() (problems []string) {
	for _, state := range s.Supervisor.States() {
		how := "keeps stopping"
		if !state.Running && state.LastExit != "" {
			how = "is not running"
		}
		if state.Failing() {
			problems = append(problems, fmt.Sprintf("%s %s: %s; see `ctl logs %[1]s`", state.Name, how, state.LastExit))
		}
	}
	return problems
}
