//go:build linux

package node

import (
	"errors"
	"fmt"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/uptime"
	"monok8s.io/monok8s/upgrade"
)

// Config returns the config in force.
func Config() (*v1alpha1.MonoKSConfig, error) {
	updater, err := runningNode()
	if err != nil {
		return nil, err
	}
	inForce, err := configInForce(updater.Boot)
	if err != nil {
		return nil, fmt.Errorf("the node has no config:\n%w", err)
	}
	return inForce, nil
}

// ApplyConfig leaves files for the agent to put in force. With a time to try them for, they are undone after that.
func ApplyConfig(files []config.File, try time.Duration) (config.Change, error) {
	updater, err := runningNode()
	if err != nil {
		return config.Change{}, err
	}
	running, _ := configInForce(updater.Boot) // A node without one needs this most.
	change, err := configStore.Prepare(running, files...)
	if err != nil {
		return change, fmt.Errorf("the config is refused, and nothing was changed:\n%w", err)
	}
	if try == 0 {
		return change, saveConfig(updater, change.Config)
	}
	if saved, _ := configStore.Current(); saved == nil {
		return change, errors.New("the node has no saved config to go back to; leave out --try")
	}
	if running.Spec.ClusterRole == v1alpha1.RoleControlPlane && running.Spec.APIServerEndpoint != change.Config.Spec.APIServerEndpoint {
		return change, errors.New("a control plane's new endpoint goes into its cluster, and can't be undone; leave out --try")
	}
	if running.Spec.KubeadmPatch != change.Config.Spec.KubeadmPatch {
		return change, errors.New("a kubeadmPatch goes into the cluster, and can't be undone; leave out --try")
	}
	if err := checkSettled(updater); err != nil {
		return change, err
	}
	return change, configStore.Try(change.Config, uptime.Now()+try)
}

// ConfirmConfig keeps the config that is being tried.
func ConfirmConfig() error {
	updater, err := runningNode()
	if err != nil {
		return err
	}
	tried, _ := configStore.Tried(uptime.Now())
	if tried == nil {
		return config.ErrNotTrying
	}
	return saveConfig(updater, tried)
}

func saveConfig(updater upgrade.Updater, next *v1alpha1.MonoKSConfig) error {
	if err := checkSettled(updater); err != nil {
		return err
	}
	files, err := configFiles(updater.Boot)
	if err != nil {
		return err
	}
	return configStore.Apply(next, files)
}

// checkSettled keeps a change from spoiling a trial, or the release that it falls back on.
func checkSettled(updater upgrade.Updater) error {
	if updater.MayFallBack() || updater.HandingOver() {
		return errors.New("an upgrade is under way, and one change is tried at a time; wait for its end")
	}
	return nil
}
