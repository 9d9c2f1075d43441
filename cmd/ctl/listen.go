package main

import (
	"fmt"
	"net"

	"github.com/spf13/cobra"
)

// listenFlag is the --listen of a command that serves.
type listenFlag struct {
	cmd     *cobra.Command
	address *string
}

func addListenFlag(cmd *cobra.Command, address, usage string) listenFlag {
	return listenFlag{cmd, cmd.Flags().String("listen", address, usage)}
}

func (f listenFlag) check() error {
	if _, _, err := net.SplitHostPort(*f.address); err != nil {
		_, port, _ := net.SplitHostPort(f.cmd.Flag("listen").DefValue)
		return usagef("--listen: %q is not HOST:PORT; try :%s", *f.address, port)
	}
	return nil
}

func (f listenFlag) open() (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(f.cmd.Context(), "tcp", *f.address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return listener, nil
}
