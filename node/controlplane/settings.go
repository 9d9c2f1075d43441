//go:build linux

package controlplane

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

// The control plane has settleTime to work with new settings, and must then do so for steadyTime. A server with a
// wrong flag runs for a moment too.
const settleTime, steadyTime = 2 * time.Minute, 15 * time.Second

// Turn keeps two nodes of a cluster from being down at once.
type Turn interface {
	Take(context.Context) error
	Release(context.Context) error
}

// Settings applies a change of subjectAltNames or kubeadmPatch to a running control plane. Each such change starts a new
// agent, so the config stays the same during its work.
type Settings struct {
	Host    *host.Host
	Cluster func() kubeadm.Cluster
	API     *kubeapi.Connection
	Kubelet *Kubelet
	Turn    Turn
	Lock    Lock
}

// Apply is the step that starts the task, which may have to wait for its turn.
func (s *Settings) Apply(context.Context) error {
	s.Host.Tasks.StartLoop(tasks.Loop{
		Name: "changing the control plane's settings", Run: s.change, StartNow: true,
		Retry: retry.Backoff{First: 5 * time.Second, Max: time.Minute},
	})
	return nil
}

func (s *Settings) change(ctx context.Context) error {
	change := s.Cluster().SettingsChange(s.Host.Spec())
	if s.Host.Exists(state.BeforeChangeSet) { // An undo has failed.
		undo := func() error { return errors.Join(change.Undo(ctx), s.Kubelet.Start()) }
		if err := s.Lock.Do(ctx, undo); err != nil {
			return fmt.Errorf("undoing the change: %w", err)
		}
	}
	due, err := change.Due()
	if due && err == nil {
		err = s.inTurn(ctx, change)
	}
	if err == nil {
		err = change.Publish(ctx, s.API.Admin())
	}
	if undone, found := errors.AsType[kubeadm.UndoneError](err); found && s.Cluster().LacksProtection() {
		return status.Fault{
			Area: status.AreaAPI, Detail: "turning on the encryption of Secrets was undone: " + undone.Reason,
			Advice: "run `ctl secrets encrypt` to try again; the control plane runs with its earlier settings",
		}
	} else if found {
		return status.Fault{
			Area: status.AreaAPI, Detail: "the change of subjectAltNames or kubeadmPatch was undone: " + undone.Reason,
			Advice: "correct the config, or change it back; the control plane runs with its earlier settings",
		}
	}
	return err
}

func (s *Settings) inTurn(ctx context.Context, change kubeadm.SettingsChange) error {
	// Two nodes that ask at the same moment both give way, and `ctl --node A,B,C` changes them at the same moment.
	if err := retry.Sleep(ctx, rand.N(3*time.Second)); err != nil {
		return err
	}
	if s.Host.UpgradeUnderWay() {
		return errors.New("it waits for the end of the upgrade")
	}
	// Settings that fail on a control plane that is already broken would take the blame. But they may cure a crash.
	if err := s.works(ctx); err != nil && !errors.Is(err, cri.ErrCrashing) {
		return fmt.Errorf("it waits for the control plane to work: %w", err)
	}
	checking, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	if err := change.Check(checking, s.API.Admin()); err != nil {
		return err
	}
	if err := s.Turn.Take(ctx); err != nil {
		return fmt.Errorf("it waits for its turn: %w", err)
	}
	err := s.run(ctx, change)
	// The claim runs out by itself, so this is worth a few tries and no more.
	_ = retry.Backoff{First: time.Second, Max: 10 * time.Second, Attempts: 6}.Do(ctx, func() error {
		return s.Turn.Release(ctx)
	})
	return err
}

// ChangeNow is for an etcd or an API server that keeps crashing, perhaps for a flag that once worked. If the config
// has other settings, it applies them without a turn, which the node couldn't get. It reports whether they work.
func (s *Settings) ChangeNow(ctx context.Context) bool {
	change := s.Cluster().SettingsChange(s.Host.Spec())
	due, err := change.Due()
	return due && err == nil && !s.Host.UpgradeUnderWay() && change.Check(ctx, nil) == nil && s.run(ctx, change) == nil
}

func (s *Settings) run(ctx context.Context, change kubeadm.SettingsChange) error {
	err := s.Lock.Do(ctx, func() error {
		s.Host.Say("Changing the control plane's settings")
		return change.Run(ctx, func() error { return s.awaitHealth(ctx) })
	})
	if undone, found := errors.AsType[kubeadm.UndoneError](err); found {
		_ = s.Host.Act(status.SettingsUndone, "control plane", "%s", undone.Reason) // Act reports its own failure.
	} else if err == nil {
		s.Host.Say("The control plane runs with its new settings")
	}
	return err
}

func (s *Settings) works(ctx context.Context) error {
	return PodsAndServerReady(ctx, s.Kubelet.Runtime.Client(), s.API.Admin())
}

func (s *Settings) awaitHealth(ctx context.Context) error {
	if err := s.Kubelet.Start(); err != nil {
		return err
	}
	deadline, steadySince := time.Now().Add(s.Cluster().Timeout(settleTime)), time.Now()
	var cause error
	proof := workProof{root: s.Host.State(), admin: s.API.Admin(), node: s.API.NodeName()}
	for time.Since(steadySince) < s.Cluster().Timeout(steadyTime) {
		if err := retry.Sleep(ctx, time.Second); err != nil {
			return err
		}
		err := s.works(ctx)
		if err == nil {
			err = proof.check(ctx)
		}
		if err == nil {
			continue
		}
		steadySince = time.Now()
		// A crash says more than the silence between two crashes.
		if !errors.Is(cause, cri.ErrCrashing) || errors.Is(err, cri.ErrCrashing) {
			cause = err
		}
		if time.Now().After(deadline) {
			return cause
		}
	}
	return nil
}
