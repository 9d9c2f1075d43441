//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/supervise"
)

func (n *node) spec() v1alpha1.MonoKSConfigSpec { return n.config.Load().Config.Spec }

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
	onDisk, err := n.boot.Disk.BootFiles(config.IsConfigFile)
	if err != nil {
		err = fmt.Errorf("reading the boot partition: %w", err)
		if current, _ := store.Current(); current != nil {
			return config.Choice{Config: current, Refused: err}, nil
		}
		return config.Choice{}, err
	}
	files := make([]config.File, len(onDisk))
	for i, file := range onDisk {
		files[i] = config.File(file)
	}
	// A trial keeps the config in force, so that one change is tried at a time.
	return store.Choose(files, n.boot.Trial)
}

// checkData holds back whatever would take an empty stand-in for the node's data.
func (n *node) checkData(context.Context) error {
	if n.boot.DataError != "" {
		return fmt.Errorf("only the network and the console run, because the data partition is not mounted: %s", n.boot.DataError)
	}
	return nil
}

func (n *node) startServices(context.Context) error {
	var errs []error
	for _, s := range n.spec().Services {
		errs = append(errs, n.supervisor.Start(supervise.Service{Name: s.Name, Path: s.Command[0], Args: s.Command[1:]}))
	}
	return errors.Join(errs...)
}

// prepareKernel loads the modules that the kernel wouldn't ask for by itself.
func (n *node) prepareKernel(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := command.Run(ctx, "modprobe", "-a", "br_netfilter", "nf_conntrack"); err != nil {
		return err
	}
	return netcfg.EnableForwarding()
}
