//go:build linux

// Package trial is the agent's part in changing releases. It reads how the last upgrade ended, gives the verdict on a
// release that is on trial, and starts the upgrade agent and the controller. Package upgrade changes the slots.
package trial

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/trial/baseline"
	"monok8s.io/monok8s/upgrade"
)

const taskDamage = "leaving the damaged slot"

// BootState owns the reboots that the boot state calls for outside a trial.
type BootState struct {
	Host *host.Host
	// Damaged reports whether dm-verity has refused a block of the running slot.
	Damaged func() bool
	// StepsFail reports whether a boot step is failing after its grace.
	StepsFail func() bool
	Node      func() baseline.Node

	scriptFailed atomic.Bool
}

// Read is the step that records how the last upgrade ended. It reboots if another slot should be running.
func (b *BootState) Read(ctx context.Context) error {
	updater := b.Host.Updater()
	if updater.Guessed() {
		b.Host.Detail("The boot state was lost, so slot %s is a guess", b.Host.Boot.Slot)
	}
	reboot, err := updater.Recover(ctx)
	if err != nil {
		return err
	}
	if reboot {
		if err := b.Host.SwitchSlots(); err != nil {
			return err
		}
		<-ctx.Done() // This slot must not run the steps that come after this one.
		return ctx.Err()
	}
	attempt, err := updater.Attempt()
	if attempt.Phase == upgrade.RolledBack || attempt.Phase == upgrade.Staged && attempt.RetryReason != "" {
		b.Host.Detail("%s", attempt)
	}
	return err
}

// WatchDamage starts the task that leaves a committed slot whose damage keeps this boot from finishing.
func (b *BootState) WatchDamage() {
	rescued := false
	b.Host.Tasks.Start(taskDamage, func(ctx context.Context) error {
		for updater := b.Host.Updater(); !rescued; {
			if err := retry.Sleep(ctx, 5*time.Second); err != nil {
				return err
			}
			if !b.StepsFail() || !b.Damaged() || updater.Trial() {
				continue
			}
			err := updater.RescueRunning(ctx)
			if err != nil && !errors.Is(err, upgrade.ErrBusy) {
				// The node's status names the damage already.
				b.Host.Say("Slot %s is damaged, and %s", b.Host.Boot.Slot, err)
				return nil
			}
			rescued = err == nil
		}
		return b.Host.SwitchSlots()
	})
}

// Booted ends WatchDamage, updates the boot script, and starts a release's second trial if one is due.
// That waits for a finished boot, because until then whatever spoiled the first trial may last.
func (b *BootState) Booted() {
	b.Host.Tasks.Stop(taskDamage)
	b.Host.Tasks.Start("updating the boot script", b.updateScript)
	if upgrade.Off(b.Host.Boot) != nil {
		return
	}
	armed := false
	b.Host.Tasks.Start("starting the second trial", func(ctx context.Context) (err error) {
		attempt, _ := b.Host.Updater().Attempt() // ArmSecondTrial reports an error.
		if attempt.AwaitsSecondTrial() {
			if err := b.Node().Record(ctx, attempt.Order, nil); err != nil {
				return err
			}
		}
		if !armed {
			if armed, err = b.Host.Updater().ArmSecondTrial(ctx); !armed {
				return err
			}
			b.Host.Say("%s", attempt)
		}
		return b.Host.SwitchSlots()
	})
}

// Problems says what is wrong with the upgrade journal, the running slot, and how that was booted.
func (b *BootState) Problems() (problems []string) {
	if _, err := b.Host.Updater().Attempt(); err != nil {
		problems = append(problems, err.Error())
	}
	return slices.Concat(problems, b.Host.Boot.Problems(), b.scriptProblems())
}
