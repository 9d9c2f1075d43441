package main

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"monok8s.io/monok8s/console"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/local"
)

func init() { register("", newConsole) }

func newConsole() *cobra.Command {
	var prompted bool
	cmd := &cobra.Command{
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
			keepHeapSmall()
			return console.Console{
				In: os.Stdin, Out: os.Stdout, Ctl: self, ShellSwitch: paths.ConsoleShell, Summary: summary, Choices: choicesAfter,
				Prompted: prompted,
			}.Run(ctx)
		},
	}
	cmd.Flags().BoolVar(&prompted, "prompted", false, "init has printed the first prompt")
	cmd.Flags().Lookup("prompted").Hidden = true
	return cmd
}

// choicesAfter returns the completions for the console's prompt: the node's own commands, their flags, and their
// arguments.
func choicesAfter(words []string) (choices []string) {
	cmd, rest, _ := newRoot().Find(words) // On an error, cmd is the root.
	before := strings.Fields(cmd.CommandPath())[1:]
	for name := range nodeCommands {
		if path := strings.Fields(name); len(rest) == 0 && len(path) > len(before) &&
			slices.Equal(path[:len(before)], before) {
			choices = append(choices, path[len(before)])
		}
	}
	if cmd.ValidArgsFunction != nil {
		choices, _ = cmd.ValidArgsFunction(cmd, rest, "")
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) { choices = append(choices, "--"+f.Name) })
	return choices
}

// summary returns the console's status screen. Its timeout keeps a hung agent from blocking the prompt.
func summary() string {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	report, err := local.This().Status(ctx)
	if err != nil {
		return err.Error() + "\n"
	}
	var screen strings.Builder
	report.WriteScreen(&screen)
	return screen.String()
}
