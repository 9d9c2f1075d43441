//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/sysctl"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/supervise"
)

// checkData holds back whatever would take an empty stand-in for the node's data.
func (n *node) checkData(context.Context) error {
	if n.boot.DataError != "" {
		return fmt.Errorf("only the network and the console run, because the data partition is not mounted: %s", n.boot.DataError)
	}
	return nil
}

func (n *node) startServices(context.Context) error {
	var errs []error
	wanted := n.spec().Services
	for _, name := range n.services {
		if !slices.ContainsFunc(wanted, func(s v1alpha1.ServiceSpec) bool { return s.Name == name }) {
			n.supervisor.Stop(name)
		}
	}
	n.services = nil
	for _, s := range wanted {
		n.services = append(n.services, s.Name)
		errs = append(errs, n.supervisor.Ensure(supervise.Service{Name: s.Name, Path: s.Command[0], Args: s.Command[1:]}))
	}
	return errors.Join(errs...)
}

// prepareKernel loads the modules that the kernel wouldn't ask for by itself.
func (n *node) prepareKernel(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if !n.spec().SharedKernel {
		if _, err := command.Run(ctx, "modprobe", "-a", "br_netfilter", "nf_conntrack"); err != nil {
			return err
		}
	}
	return netcfg.EnableForwarding()
}

// tuneKernel unloads no module: one may be in use.
func (n *node) tuneKernel(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for _, module := range n.spec().KernelModules {
		if _, failure := command.Run(ctx, "modprobe", module); failure != nil {
			err = errors.Join(err, fmt.Errorf("spec.kernelModules: %s: %w", module, failure))
		}
	}
	if failure := sysctl.Keep("/proc/sys", paths.Run+"/sysctls.json", n.spec().Sysctls); failure != nil {
		err = errors.Join(err, fmt.Errorf("spec.sysctls: %w", failure))
	}
	// A sysctl that has left the config may be back at its value from before pods needed it.
	if cluster := n.cluster.Load(); cluster != nil {
		if err = errors.Join(err, netcfg.EnableForwarding()); cluster.Spec.PodSubnetIPv6 != "" {
			err = errors.Join(err, netcfg.EnableForwarding6(*n.network.Load()))
		}
	}
	return err
}
