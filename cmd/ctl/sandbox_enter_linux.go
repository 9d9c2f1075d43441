package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/sandbox"
)

func init() { register("sandbox", newSandboxRun, newSandboxExec) }

func newSandboxRun() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run -- COMMAND...",
		Short: "Run a program of the host at the nodes' gateway, 192.0.2.1",
		Long: `Run a program of the host at the nodes' gateway, 192.0.2.1.

The program sees the host's files and the nodes' network, and no other network.
KUBECONFIG is the sandbox's, unless it is set. ctl's own folder is added to the
end of PATH. The exit status is the program's.`,
		Example: "  ctl sandbox run -- kubectl get nodes\n  ctl sandbox run -- ctl serve out --listen :8080",
		Args:    cobra.MinimumNArgs(1),
	}
	return newSandboxCommand(cmd, func(dir string, args []string) error {
		s, err := sandbox.Open(dir)
		if err != nil {
			return err
		}
		enter, err := s.EnterGateway(cmd.Context())
		if err != nil {
			return err
		}
		self, err := os.Executable()
		if err != nil {
			return err
		}
		err = os.Setenv("PATH", os.Getenv("PATH")+":"+filepath.Dir(self))
		if os.Getenv("KUBECONFIG") == "" {
			err = errors.Join(err, os.Setenv("KUBECONFIG", s.Kubeconfig()))
		}
		if _, missing := exec.LookPath(args[0]); err != nil || missing != nil {
			return errors.Join(err, missing)
		}
		return replaceProcess(append(enter, args...))
	})
}

func newSandboxExec() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "exec NODE -- COMMAND...",
		Short:   "Run a command on a node",
		Long:    "Run a command on a node, as root. It needs no network. The exit status is the command's.",
		Example: "  ctl sandbox exec node-1 -- ctl doctor\n  ctl sandbox exec node-1 -- sh",
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); len(args) < 2 || dash != -1 && dash != 1 {
				return errors.New("name one node, then --, then the command")
			}
			return nil
		},
	}
	return newSandboxCommand(cmd, func(dir string, args []string) error {
		node, err := openSandboxNode(dir, args[0])
		if err != nil {
			return err
		}
		// A node that was just started needs a moment to mount its files.
		ctx, cancel := context.WithTimeout(cmd.Context(), time.Minute)
		defer cancel()
		var enter []string
		err = retry.Every(50*time.Millisecond).Do(ctx, func() (err error) {
			if enter, err = node.Enter(ctx); !errors.Is(err, sandbox.ErrBooting) {
				return retry.Permanent(err)
			}
			return err
		})
		if err != nil {
			return err
		}
		return replaceProcess(append(enter, args[1:]...))
	})
}

// replaceProcess runs a command line in place of ctl, so that it gets the terminal and the signals, and gives the exit
// status. It returns only if that fails.
func replaceProcess(words []string) error {
	program, err := exec.LookPath(words[0])
	if err != nil {
		return err
	}
	return fmt.Errorf("running %s: %w", program, syscall.Exec(program, words, os.Environ()))
}
