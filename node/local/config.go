//go:build linux

package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/lock"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/node/host"
)

// Config returns the config in force.
func (n Node) Config() (*v1alpha1.MonoKSConfig, error) {
	info, err := n.running()
	if err != nil {
		return nil, err
	}
	inForce, err := info.ReadConfig()
	if err != nil {
		return nil, fmt.Errorf("the node has no config:\n%w", err)
	}
	return inForce, nil
}

// ApplyConfig stores a whole config for the agent to put in force. If try is not zero, it is undone after that time.
func (n Node) ApplyConfig(ctx context.Context, files []config.File, try time.Duration) (config.Change, error) {
	return n.changeConfig(ctx, try, func(info host.Info) (config.Change, error) {
		running, _ := info.ReadConfig() // A node that has no config needs `ctl config apply` most.
		return info.ConfigStore().Prepare(running, files...)
	})
}

// PatchConfig is ApplyConfig for files that have only the fields to change.
func (n Node) PatchConfig(ctx context.Context, files []config.File, try time.Duration) (config.Change, error) {
	return n.changeConfig(ctx, try, func(info host.Info) (config.Change, error) {
		if try == 0 && info.TriedConfig() != nil {
			return config.Change{}, errors.New("another config is being tried, and this patch would keep it for good; " +
				"run `ctl config confirm` first, wait until it is undone, or give --try")
		}
		running, _ := info.ReadConfig() // This comes second, because a try may end at any moment.
		return info.ConfigStore().PreparePatch(running, files...)
	})
}

// lockConfig keeps two commands from overwriting each other's change.
func lockConfig(ctx context.Context, info host.Info) (io.Closer, error) {
	held, err := lock.Take(ctx, info.Path(paths.ConfigLock), retry.Backoff{
		First: 20 * time.Millisecond, Max: time.Second, Attempts: 60,
	})
	if err != nil {
		return nil, fmt.Errorf("waiting for another `ctl config` command: %w", err)
	}
	return held, nil
}

func (n Node) changeConfig(
	ctx context.Context, try time.Duration, prepare func(host.Info) (config.Change, error),
) (config.Change, error) {
	info, err := n.running()
	if err != nil {
		return config.Change{}, err
	}
	held, err := lockConfig(ctx, info)
	if err != nil {
		return config.Change{}, err
	}
	defer held.Close()

	store := info.ConfigStore()
	running, _ := info.ReadConfig() // Only a try needs it, and that has a saved config.
	change, err := prepare(info)
	if err != nil {
		return change, fmt.Errorf("the config is refused, and nothing was changed:\n%w", err)
	}
	if try == 0 {
		return change, saveConfig(info, change.Config)
	}
	if saved, _ := store.Current(); saved == nil {
		return change, errors.New("the node has no saved config to go back to; leave out --try")
	}
	if err := checkUndoable(running.Spec, change.Config.Spec); err != nil {
		return change, err
	}
	if err := checkNoUpgrade(info); err != nil {
		return change, err
	}
	return change, store.Try(change.Config, info.Uptime()+try)
}

func checkUndoable(running, next v1alpha1.MonoKSConfigSpec) error {
	if running.ClusterRole == v1alpha1.RoleControlPlane && running.APIServerEndpoint != next.APIServerEndpoint {
		return errors.New("a control plane's new endpoint goes into its cluster, and can't be undone; leave out --try")
	}
	if running.KubeadmPatch != next.KubeadmPatch {
		return errors.New("a kubeadmPatch goes into the cluster, and can't be undone; leave out --try")
	}
	return nil
}

// ConfirmConfig keeps the config that is being tried.
func (n Node) ConfirmConfig(ctx context.Context) error {
	info, err := n.running()
	if err != nil {
		return err
	}
	held, err := lockConfig(ctx, info)
	if err != nil {
		return err
	}
	defer held.Close()
	tried := info.TriedConfig()
	if tried == nil {
		return config.ErrNotTrying
	}
	return saveConfig(info, tried)
}

func saveConfig(info host.Info, next *v1alpha1.MonoKSConfig) error {
	if err := checkNoUpgrade(info); err != nil {
		return err
	}
	files, err := info.ConfigFiles()
	if err != nil {
		return err
	}
	return info.ConfigStore().Apply(next, files)
}

// checkNoUpgrade keeps a change from spoiling a trial, or the release that the trial falls back on.
func checkNoUpgrade(info host.Info) error {
	if updater := info.Updater(); updater.MayFallBack() || updater.HandingOver() {
		return errors.New("an upgrade is under way, and one change is tried at a time; wait for its end")
	}
	return nil
}
