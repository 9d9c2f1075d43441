package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"monok8s.io/monok8s/qemu"
	"monok8s.io/monok8s/qemu/demo"
)

func init() { register("vm", newVMConsole, newVMDown, newVMDemo, newVMPipe) }

const (
	defaultVMDir        = "out/vm"
	defaultVMKubeconfig = "out/kubeconfig"
)

func addVMDirFlag(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "dir", defaultVMDir, "the VM's `folder`")
}

// findKubectl prefers the kubectl that make builds, beside ctl, to the one on the PATH.
func findKubectl(ctl string) (program string, found bool) {
	if path, err := exec.LookPath(ctl); err == nil {
		if beside, err := exec.LookPath(filepath.Dir(path) + "/kubectl"); err == nil {
			return beside, true
		}
	}
	_, err := exec.LookPath("kubectl")
	return "kubectl", err == nil
}

// flagUnlessDefault returns a flag for a command that the user will type, or "" if it has its default value.
func flagUnlessDefault(name, value, byDefault string) string {
	if value == byDefault {
		return ""
	}
	return " --" + name + " " + shellWord(value)
}

func shellWord(text string) string {
	if !strings.ContainsAny(text, " \t\n!\"#$&'()*;<>?[\\]`{|}~") {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func openVM(dir string) (*qemu.VM, error) {
	vm, err := qemu.Open(dir)
	if errors.Is(err, qemu.ErrNotRunning) {
		err = fmt.Errorf("%w; `ctl vm up` starts one", err)
	}
	return vm, err
}

func newVMConsole() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Attach to the VM's serial console; Ctrl-] leaves",
		Args:  cobra.NoArgs,
	}
	addVMDirFlag(cmd, &dir)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		vm, err := openVM(dir)
		if err != nil {
			return err
		}
		cmd.PrintErrln("Attached to the serial console. Ctrl-] leaves, and the node keeps running.")
		defer cmd.PrintErrln()
		if keys, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(keys.Fd())) {
			saved, err := term.MakeRaw(int(keys.Fd()))
			if err != nil {
				return err
			}
			defer func() { _ = term.Restore(int(keys.Fd()), saved) }() // It fails only if the terminal has gone.
		}
		return vm.Attach(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
	}
	return cmd
}

func newVMDown() *cobra.Command {
	var (
		dir     string
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:   "down",
		Short: "Power the VM off, and keep its disk",
		Args:  cobra.NoArgs,
	}
	addVMDirFlag(cmd, &dir)
	cmd.Flags().DurationVar(&timeout, "timeout", 6*time.Minute,
		"how long the node gets to shut down before its power is cut")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		vm, err := qemu.Open(dir)
		if errors.Is(err, qemu.ErrNotRunning) {
			cmd.PrintErrf("No VM is running in %s.\n", dir)
			return nil
		}
		if err != nil {
			return err
		}
		cmd.PrintErrln("Shutting the node down.")
		orderly, err := vm.Down(cmd.Context(), timeout)
		if err != nil {
			return err
		}
		if !orderly {
			cmd.PrintErrf("It was still up after %s, so its power was cut.\n", timeout)
		}
		cmd.PrintErrf("The VM is off. `ctl vm up%s` boots %s again.\n", flagUnlessDefault("dir", dir, defaultVMDir),
			qemu.DiskPath(dir))
		return nil
	}
	return cmd
}

func newVMDemo() *cobra.Command {
	var (
		opts    demo.Options
		dir     string
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:   "demo --image FILE",
		Short: "Upgrade the VM's node with kubectl apply, and follow it to the end",
		Args:  cobra.NoArgs,
	}
	addVMDirFlag(cmd, &dir)
	flags := cmd.Flags()
	flags.StringVar(&opts.Image, "image", "", "release `file` to upgrade to")
	flags.StringVar(&opts.Kubectl, "kubectl", "", "the kubectl `program` (default: the one beside ctl, or on the PATH)")
	flags.StringVar(&opts.Kubeconfig, "kubeconfig", defaultVMKubeconfig, "the `file` that vm up wrote")
	flags.BoolVar(&opts.ExpectFallback, "expect-fallback", false, "the release is broken: succeed if the node goes back")
	flags.DurationVar(&timeout, "timeout", time.Hour, "how long to wait for the upgrade's end")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if opts.Image == "" {
			return usagef("name the release to upgrade to with --image")
		}
		vm, err := openVM(dir)
		if err != nil {
			return err
		}
		if opts.Kubectl == "" {
			var found bool
			if opts.Kubectl, found = findKubectl(os.Args[0]); !found {
				return errors.New("kubectl is neither beside ctl nor on the PATH; install it, or name it with --kubectl")
			}
		}
		opts.Out, opts.Progress = cmd.OutOrStdout(), cmd.ErrOrStderr()
		ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
		defer cancel()
		return demo.Run(ctx, vm, opts)
	}
	return cmd
}

func newVMPipe() *cobra.Command {
	return &cobra.Command{
		Use:    "pipe ADDRESS",
		Short:  "Carry one connection from the guest to a loopback port; QEMU runs this",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			address, err := netip.ParseAddrPort(args[0])
			if err != nil {
				return usagef("%w", err)
			}
			return qemu.Pipe(cmd.Context(), os.Stdin, address)
		},
	}
}
