// Package supervise keeps child processes running, and owns their logs.
//
// Each service is a process group. A child that leaves the group, as a
// container's monitor does, is no longer the service's and is never signalled.
package supervise

import (
	"slices"
	"time"
)

const defaultStopTimeout = 10 * time.Second

// Service is a program to keep running.
type Service struct {
	// Name is also the name of its log.
	Name string
	Path string
	// Args come after the program's own name.
	Args []string
	// Env is added to this process's environment.
	Env []string
	// StopTimeout is the time between TERM and KILL. Zero means ten seconds.
	StopTimeout time.Duration
	// Prepare, if set, is given the ID of each new process before that runs the program.
	Prepare func(pid int) error
}

func (s Service) sameCommand(other Service) bool {
	return s.Path == other.Path && slices.Equal(s.Args, other.Args) && slices.Equal(s.Env, other.Env)
}

// State is the current state of a service.
type State struct {
	Name    string `json:"name"`
	Running bool   `json:"running"`
	PID     int    `json:"pid,omitempty"`
	// Restarts counts the starts after an unexpected exit.
	Restarts int `json:"restarts"`
	// Crashing is set after several unexpected exits, if the last was within a minute.
	Crashing bool `json:"crashing,omitempty"`
	// LastExit describes the latest unexpected exit, or why the program couldn't start.
	LastExit string `json:"lastExit,omitempty"`
}

// Failing reports whether the service is down after an unexpected exit, or keeps crashing.
func (s State) Failing() bool { return s.Crashing || !s.Running && s.LastExit != "" }
