//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/upgrade"
)

// atOnce are the config's fields that take effect with no step, or that nothing reads after the cluster is formed.
const atOnce = "name consoleShell nodeLabels nodeAnnotations nodeTaints extraCAs httpProxy noProxy kubernetesVersion"

// ofKubernetes are those that follow no step in a release without it.
const ofKubernetes = "runtimePatch registryMirrors kubeletPatch trustedReleaseKeys enableControlAgent"

// effects returns the steps that run again for changed fields, and the fields that take a new agent.
func effects(steps []*step, changed []string) (again, restart []string) {
	for _, field := range changed {
		name := strings.TrimPrefix(path.Ext(field), ".")
		followed := slices.Contains(strings.Fields(atOnce+" "+ofKubernetes), name)
		for _, s := range steps {
			if slices.Contains(strings.Fields(s.follows), name) {
				followed, again = true, append(again, s.name)
			}
		}
		if !followed {
			restart = append(restart, field)
		}
	}
	return again, restart
}

// followConfig puts in force what `ctl config` has stored, and undoes a try whose time is up.
func (n *node) followConfig(ctx context.Context) {
	for last := ""; retry.Sleep(ctx, time.Second) == nil; {
		running, now := n.config.Load(), configStore.Stamp(boot.Uptime())
		if now == last {
			continue
		}
		first, next := last == "", storedConfig()
		if running == nil {
			if next != nil {
				n.sequence.again("LoadConfig")
			}
			continue
		}
		last = now
		// Applying the running config again ends the complaint about the files.
		changed := config.Differences(running.Config, next)
		if next == nil || len(changed) == 0 && (first || running.Refused == nil) {
			continue
		}
		n.say("The config has changed: %s", strings.Join(changed, ", "))
		if again, restart := effects(n.sequence.steps, changed); restart != nil {
			n.restart(restart[0] + " needs that")
		} else {
			n.reconfigure(next)
			n.sequence.again(again...)
		}
	}
}

func (n *node) reconfigure(next *v1alpha1.MonoKSConfig) {
	err := n.takeConfig(config.Choice{Config: next})
	if old := n.cluster.Load(); old != nil {
		formed, readErr := kubeadm.ReadIdentity("/")
		spec := completeSpec(next.Spec, formed, *n.network.Load(), n.runtime.Endpoint)
		if err = errors.Join(err, readErr); readErr == nil {
			spec.APIServerAdvertiseAddress = old.Spec.APIServerAdvertiseAddress // That is settleIdentity's to change.
			n.cluster.CompareAndSwap(old, n.newCluster(spec))
		}
	}
	if err != nil {
		slog.Error("taking the new config", "cause", err)
	}
}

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

func runningNode() (upgrade.Updater, error) {
	if _, err := os.Stat(paths.Run); err != nil {
		return upgrade.Updater{}, errNotANode
	}
	return localUpdater()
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
	return change, configStore.Try(change.Config, boot.Uptime()+try)
}

// ConfirmConfig keeps the config that is being tried.
func ConfirmConfig() error {
	updater, err := runningNode()
	if err != nil {
		return err
	}
	tried, _ := configStore.Tried(boot.Uptime())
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
	if attempt, _ := updater.Attempt(); updater.MayFallBack() || attempt.Phase == upgrade.Upgrading && !noPodsYet() {
		return errors.New("an upgrade is under way, and one change is tried at a time; wait for its end")
	}
	return nil
}
