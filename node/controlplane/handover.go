//go:build linux

package controlplane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/formats"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/backup"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/upgrade"
)

// Images are the container images of the node's releases.
type Images interface {
	RestoreOwn(context.Context) error
	Prune(ctx context.Context, inUse []string, pods []corev1.Pod) error
}

// Slot is the inactive slot, mounted.
type Slot interface {
	// Name is the folder where its files are.
	Name() string
	Close() error
}

// HandOver is the running release's side of an upgrade to another Kubernetes. It runs the staged release's ctl, which
// upgrades the control plane, and it undoes that if it fails. local.Node.TakeOver is the other side.
type HandOver struct {
	Host          *host.Host
	Cluster       func() kubeadm.Cluster
	API           *kubeapi.Connection
	Kubelet       *Kubelet
	Images        Images
	Lock          Lock
	MountInactive func() (Slot, error)

	rebootDue bool
}

// Follow is the step that starts watching the upgrade journal, for an upgrade that asks for a hand-over.
func (h *HandOver) Follow(context.Context) error {
	if upgrade.Off(h.Host.Boot) == nil {
		h.Host.Tasks.StartLoop(tasks.Loop{Name: "upgrading the control plane", Run: h.advance, Every: 2 * time.Second})
	}
	return nil
}

func (h *HandOver) advance(ctx context.Context) error {
	if !h.rebootDue {
		err := h.Lock.Do(ctx, func() (err error) {
			h.rebootDue, err = h.Host.Updater().MoveControlPlane(ctx, upgrade.ControlPlane{
				Prepare: h.prepare, HandOver: h.runStaged, Repair: h.repair, Undo: h.undo, MayGoDown: h.mayReboot,
			})
			return err
		})
		if !h.rebootDue {
			return err
		}
	}
	err := h.Host.SwitchSlots()
	h.rebootDue = err != nil
	return err
}

func (h *HandOver) mayReboot(ctx context.Context) error {
	if err := MayGoDown(ctx, h.Cluster()); err != nil {
		return fmt.Errorf("the reboot waits: %w", err)
	}
	return nil
}

func (h *HandOver) prepare(ctx context.Context, to version.Version) (afterOthers bool, err error) {
	if err := Await(ctx, h.API.ServerReady); err != nil {
		return false, err
	}
	cluster := h.Cluster()
	if err := cluster.Backups().Take(ctx, backup.BeforeUpgrade, h.Host.Config()); err != nil {
		return false, fmt.Errorf("backing up etcd: %w", err)
	}
	afterOthers, err = cluster.Upgrade().Follows(ctx, h.API.Admin(), to)
	return afterOthers, errors.Join(err, cluster.Upgrade().Begin())
}

// runStaged runs the staged release's ctl. Its command line is a stored format.
func (h *HandOver) runStaged(ctx context.Context) error {
	h.Host.Say("Handing the control plane over to the release in slot %s", h.Host.Boot.Slot.Other())
	slot, err := h.MountInactive()
	if err != nil {
		return err
	}
	defer slot.Close()
	cluster := h.Cluster()
	_, err = cluster.Tools.Run(ctx, command.Command{
		Name:   filepath.Join(slot.Name(), paths.Ctl),
		Args:   []string{"upgrade", "hand-over", fmt.Sprint(formats.HandOver), slot.Name()},
		Output: cluster.Log, Log: cluster.Log,
	})
	if err != nil {
		attempt, _ := h.Host.Updater().Attempt() // It only names the step.
		h.Host.Say("FAIL  %s: %s", stepName(attempt), err)
	}
	return err
}

// repair is Repair.Files for a node whose kubelet has been running.
func (h *HandOver) repair(ctx context.Context) error {
	// The other release's images work too, and the next boot's steps put these back or report why not.
	if err := h.Images.RestoreOwn(ctx); err != nil {
		slog.Warn("putting back the running release's images", "cause", err)
	}
	// etcd must not start on the data of a move that is neither done nor undone.
	if err := h.Cluster().Repair().Run(ctx); err != nil {
		return err
	}
	return h.Kubelet.Start()
}

// undo must be called under the lock.
func (h *HandOver) undo(ctx context.Context) error {
	h.Host.Detail("Putting back the control plane from before the upgrade")
	return errors.Join(h.Cluster().Upgrade().Undo(ctx), h.Kubelet.Start())
}

// Finish is the step that drops the way back to the old control plane. Only the committed release may do so.
func (h *HandOver) Finish(ctx context.Context) error {
	if committed, err := h.Host.Updater().IsCommitted(); err != nil || !committed {
		return err
	}
	return h.Lock.Do(ctx, h.Cluster().Upgrade().Finish)
}

// PruneImages is the step that removes the images that no slot, pod or saved control plane needs.
func (h *HandOver) PruneImages(ctx context.Context) error {
	return h.Lock.Do(ctx, func() error {
		inUse, err := h.Host.State().ImagesInUse()
		if err != nil {
			return err
		}
		pods, err := h.API.OwnPods(ctx)
		if err != nil {
			return err
		}
		return h.Images.Prune(ctx, inUse, pods)
	})
}

// HandOverSteps shows a hand-over among the boot steps, until its trial is over.
func HandOverSteps(a upgrade.Attempt) []status.Step {
	switch {
	case a.Phase == upgrade.Upgrading:
		return []status.Step{{Name: stepName(a), State: status.Running, Attempts: a.HandOvers}}
	case a.Phase == upgrade.OnTrial && a.HandedOver:
		return []status.Step{{Name: stepName(a), State: status.Done, Attempts: a.HandOvers}}
	}
	return nil
}

func stepName(a upgrade.Attempt) string {
	if a.AfterOthers {
		return "RunKubeadmUpgradeNode"
	}
	return "RunKubeadmUpgradeApply"
}
