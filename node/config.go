//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/outbound"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/uptime"
	"monok8s.io/monok8s/kubeadm/state"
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
func (n *node) patience(d time.Duration) time.Duration { return n.cluster.Load().Timeout(d) }

func (n *node) loadConfig(context.Context) error {
	choice, err := n.chooseConfig()
	if tried, _ := configStore.Tried(uptime.Now()); tried != nil {
		choice, err = config.Choice{Config: tried}, nil
	}
	if err != nil {
		return err
	}
	if choice.Refused != nil {
		n.say("The last good config stays in force:\n%s", choice.Refused)
	}
	return n.takeConfig(choice)
}

// takeConfig puts in force what needs no step.
func (n *node) takeConfig(choice config.Choice) (err error) {
	if choice.Config.Spec.ConsoleShell {
		err = durable.WriteFile(paths.ConsoleShell, nil, 0o600)
	} else if err = os.Remove(paths.ConsoleShell); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	outbound.Configure(outboundSettings(choice.Config.Spec))
	n.config.Store(&choice)
	return err
}

// outboundSettings keeps the cluster's own names and addresses from the proxy.
func outboundSettings(spec v1alpha1.MonoKSConfigSpec) outbound.Settings {
	own := []string{"localhost", "127.0.0.1", "::1", ".svc", "." + spec.ClusterDomain, spec.PodSubnet, spec.ServiceSubnet, spec.PodSubnetIPv6, spec.ServiceSubnetIPv6}
	s := outbound.Settings{Proxy: spec.Network.HTTPProxy, NoProxy: append(slices.DeleteFunc(own, func(item string) bool { return item == "" }), spec.Network.NoProxy...)}
	for _, text := range spec.ExtraCAs {
		ca, _ := outbound.ParseCA(text) // The config is checked.
		s.CAs = append(s.CAs, ca...)
	}
	return s
}

var configStore = config.Store{Dir: paths.Config, TryFile: paths.ConfigTry, Admit: func(spec v1alpha1.MonoKSConfigSpec) error {
	identity, err := state.Root("/").Journal().Identity()
	if err != nil || identity == nil {
		return err
	}
	return identity.Admit(spec)
}}

func (n *node) chooseConfig() (config.Choice, error) {
	// So that `ctl config apply` knows which files it stands in for.
	if err := os.WriteFile(paths.ConfigPaths, []byte(strings.Join(n.ConfigPaths, "\n")), 0o644); err != nil {
		return config.Choice{}, err
	}
	files, err := configFiles(n.boot)
	if err != nil {
		if current, _ := configStore.Current(); current != nil {
			return config.Choice{Config: current, Refused: err}, nil
		}
		return config.Choice{}, err
	}
	// A trial keeps the config in force, so that one change is tried at a time.
	return configStore.Choose(files, n.boot.Trial)
}

// configInForce is for processes other than the agent, which may run with one that it couldn't save.
func configInForce(record boot.Record) (*v1alpha1.MonoKSConfig, error) {
	if inForce := storedConfig(); inForce != nil {
		return inForce, nil
	}
	files, err := configFiles(record)
	if err != nil {
		return nil, err
	}
	return config.Load(files...)
}

// storedConfig returns the one that is being tried, else the one that is saved, else nil.
func storedConfig() *v1alpha1.MonoKSConfig {
	tried, _ := configStore.Tried(uptime.Now())
	saved, _ := configStore.Current() // The agent reports one that can't be read.
	return cmp.Or(tried, saved)
}

func configFiles(record boot.Record) ([]config.File, error) {
	if given, _ := os.ReadFile(paths.ConfigPaths); len(given) > 0 {
		return config.ReadFiles(strings.Split(string(given), "\n")...)
	}
	if record.Slot == bootenv.NoSlot {
		files, err := config.ReadFolder(hostConfig)
		if errors.Is(err, config.ErrNoFiles) {
			return nil, nil
		}
		return files, err
	}
	return bootFiles(record)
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
