// Package steps runs the boot steps in the order that they need, retries those that fail, and knows how far each is.
package steps

import (
	"context"
	"slices"
	"time"

	"monok8s.io/monok8s/config/field"
)

// Step is one named part of a boot. It must be safe to run again.
type Step struct {
	Name  string
	Run   func(context.Context) error
	After []*Step
	// Grace is how long a failure only means "not yet". In that time the step is tried often, and its failure is not a
	// problem. A retry.Permanent error gets no grace.
	Grace time.Duration
	// NonBlocking lets later steps go on once this one has failed. It is still tried again.
	NonBlocking bool
	// Skip, if set, reports whether the step doesn't apply to this node. A skipped step is not listed.
	// Its answer must be final once the steps in After are done.
	Skip func() bool
	// RerunOn lists the config fields whose change makes the step run again.
	RerunOn []field.Path
}

func (s *Step) skipped() bool { return s.Skip != nil && s.Skip() }

// needs reports whether s comes after other, directly or not.
func (s *Step) needs(other *Step) bool {
	return slices.ContainsFunc(s.After, func(earlier *Step) bool { return earlier == other || earlier.needs(other) })
}
