//go:build linux

package trial

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/trial/baseline"
	"monok8s.io/monok8s/supervise"
	"monok8s.io/monok8s/upgrade"
)

// healthyFor is how long a release with Kubernetes must be healthy to pass its trial.
const healthyFor = time.Minute

// Verdict commits a release that is on trial, or ends its trial.
type Verdict struct {
	Host           *host.Host
	Damaged        func() bool
	GatewayAnswers func(context.Context) bool
	Services       func() []supervise.State
	// Node returns the node as it is now.
	Node func() baseline.Node
}

// VerifyAndCommit is the step that gives the verdict. A release passes if unfinished, which names a boot step that is
// not done, returns nil, the probes of the health registry pass, and all works that did before the upgrade.
func (v *Verdict) VerifyAndCommit(ctx context.Context, unfinished func() error) error {
	proof := upgrade.Proof{Every: 100 * time.Millisecond, Uptime: v.Host.Uptime}
	if v.Host.Release.Kubernetes != nil {
		proof.For, proof.Every = healthyFor, 5*time.Second
	}
	var checker *baseline.Checker
	var logged string
	proof.Healthy = func(ctx context.Context, gatewayAnsweredBefore bool) error {
		if err := unfinished(); err != nil {
			return errors.New(v.blameService(err).Error()) // Even a step's permanent error waits for the deadline.
		}
		if v.Damaged() {
			return errors.New("dm-verity has refused to read a block of the slot")
		}
		if gatewayAnsweredBefore && !v.GatewayAnswers(ctx) {
			return errors.New("the gateway doesn't answer, and it did before the upgrade")
		}
		if err := v.Host.Health.Probe(ctx); err != nil {
			return err
		}
		if checker == nil {
			attempt, _ := v.Host.Updater().Attempt() // Without one there is no baseline.
			checker = v.Node().Checker(attempt.Order, v.Host.Detail)
		}
		err := checker.Check(ctx)
		if err != nil && ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			slog.Info("the trial waits", "because", logged)
		}
		return err
	}
	err := v.Host.Updater().Verify(ctx, proof)
	if errors.Is(err, upgrade.ErrTrialFailed) {
		v.Host.Say("%s", err)
		return errors.Join(err, v.Host.SwitchSlots())
	}
	return err
}

// blameService names a runtime or a kubelet that keeps stopping, since a step only knows what it waits for.
func (v *Verdict) blameService(stepErr error) error {
	for _, s := range v.Services() {
		if (s.Name == kubeadm.KubeletName || s.Name == v.Host.Runtime.Name) && s.Restarts > 1 {
			return fmt.Errorf("%s keeps stopping (%s), and %w", s.Name, s.LastExit, stepErr)
		}
	}
	return stepErr
}
