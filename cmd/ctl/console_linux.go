package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/console"
	"monok8s.io/monok8s/internal/paths"
)

func init() { register("", newConsole) }

func newConsole() *cobra.Command {
	return &cobra.Command{
		Use:   "console",
		Short: "Offer a prompt for ctl's commands, as init does on the serial line",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			self, err := os.Executable()
			if err != nil {
				return err
			}
			// Ctrl-C ends the command's own context, and must not end the console.
			ctx, stop := signal.NotifyContext(context.WithoutCancel(cmd.Context()), syscall.SIGTERM)
			defer stop()
			return console.Console{In: os.Stdin, Out: os.Stdout, Ctl: self, ShellSwitch: paths.ConsoleShell}.Run(ctx)
		},
	}
}
