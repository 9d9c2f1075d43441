//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm"
)

// hostConfig stands for the boot partition under another init.
const hostConfig = "/etc/monok8s"

func (n *node) spec() v1alpha1.MonoKSConfigSpec { return n.config.Load().Config.Spec }

// isWorker is false until the config is loaded.
func (n *node) isWorker() bool {
	choice := n.config.Load()
	return choice != nil && choice.Config.Spec.ClusterRole == v1alpha1.RoleWorker
}

// patience lengthens a wait on slow hardware.
func (n *node) patience(d time.Duration) time.Duration { return n.cluster.Load().Patience(d) }

func (n *node) loadConfig(context.Context) error {
	choice, err := n.chooseConfig()
	if err != nil {
		return err
	}
	if choice.Config.Spec.ConsoleShell {
		err = durable.WriteFile(paths.ConsoleShell, nil, 0o600)
	} else if err = os.Remove(paths.ConsoleShell); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err != nil {
		return err
	}
	if choice.Refused != nil {
		n.say("The last good config stays in force:\n%s", choice.Refused)
	}
	n.config.Store(&choice)
	return nil
}

func (n *node) chooseConfig() (config.Choice, error) {
	store := config.Store{Dir: paths.Config, Admit: func(spec v1alpha1.MonoKSConfigSpec) error {
		identity, err := kubeadm.ReadIdentity("/")
		if err != nil || identity == nil {
			return err
		}
		return identity.Admit(spec)
	}}
	files, err := n.configFiles()
	if err != nil {
		if current, _ := store.Current(); current != nil {
			return config.Choice{Config: current, Refused: err}, nil
		}
		return config.Choice{}, err
	}
	// A trial keeps the config in force, so that one change is tried at a time.
	return store.Choose(files, n.boot.Trial)
}

// configInForce is for processes other than the agent, which may run with one that it couldn't save.
func configInForce(record boot.Record) (*v1alpha1.MonoKSConfig, error) {
	if inForce, _ := (config.Store{Dir: paths.Config}).Current(); inForce != nil {
		return inForce, nil
	}
	files, err := bootFiles(record)
	if err != nil {
		return nil, err
	}
	return config.Load(files...)
}

func (n *node) configFiles() ([]config.File, error) {
	if len(n.configPaths) > 0 {
		return config.ReadFiles(n.configPaths...)
	}
	if n.hosted() {
		files, err := config.ReadFolder(hostConfig)
		if errors.Is(err, config.ErrNoFiles) {
			return nil, nil
		}
		return files, err
	}
	return bootFiles(n.boot)
}

func bootFiles(record boot.Record) ([]config.File, error) {
	onDisk, err := record.Disk.BootFiles(config.IsConfigFile)
	if err != nil {
		return nil, fmt.Errorf("reading the boot partition: %w", err)
	}
	files := make([]config.File, len(onDisk))
	for i, file := range onDisk {
		files[i] = config.File(file)
	}
	return files, nil
}
