//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"

	"monok8s.io/monok8s/internal/command"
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
	for _, s := range n.spec().Services {
		errs = append(errs, n.supervisor.Start(supervise.Service{Name: s.Name, Path: s.Command[0], Args: s.Command[1:]}))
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
