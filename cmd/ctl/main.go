// Command ctl is a monok8s node's init, supervisor and diagnostics, and the
// tool on its operator's workstation. This package holds flags and printing only.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	takeOtherRole()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

// usageError is a mistake on the command line that the command itself has found.
type usageError struct{ error }

func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// run returns the exit status: 0 for success, 1 for failure, 2 for wrong usage.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	if address, rest, found := forNode(args); found {
		exitStatus, err := runOnNodes(ctx, address, rest, stdout, stderr)
		if err != nil {
			fmt.Fprintln(stderr, "ctl:", err)
		}
		return exitStatus
	}
	root := newRoot()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	// Cobra's own errors have no type, but all of them come before a command starts.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	// Only Ctrl-C or a signal cancels a command, and Go's own words for that mean nothing to a user.
	fmt.Fprintln(stderr, "ctl:", strings.ReplaceAll(err.Error(), context.Canceled.Error(), "interrupted"))
	if started && !errors.As(err, new(usageError)) {
		return 1
	}
	fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	return 2
}
