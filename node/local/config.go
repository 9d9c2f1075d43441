//go:build linux

package local

import (
	"errors"
	"fmt"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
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

// ApplyConfig stores a config for the agent to put in force. If try is not zero, it is undone after that time.
func (n Node) ApplyConfig(files []config.File, try time.Duration) (config.Change, error) {
	info, err := n.running()
	if err != nil {
		return config.Change{}, err
	}
	store := info.ConfigStore()
	running, _ := info.ReadConfig() // A node that has no config needs this command most.
	change, err := store.Prepare(running, files...)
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
func (n Node) ConfirmConfig() error {
	info, err := n.running()
	if err != nil {
		return err
	}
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
