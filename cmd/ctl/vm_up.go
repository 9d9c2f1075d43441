package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/qemu"
)

func init() { register("vm", newVMUp) }

func newVMUp() *cobra.Command {
	var (
		opts    qemu.UpOptions
		configs []string
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Boot a node in QEMU, and leave it running once it is Ready",
		Long: `Boot a node in QEMU, and leave it running once it is Ready.

The first time, --image is installed on a new disk in --dir. After that the disk
is booted as it is, or the VM that runs there is waited for.

It needs QEMU and the firmware for the release's board. On Debian and Ubuntu these
packages have them:

  qemu-aarch64   qemu-system-arm u-boot-qemu
  uefi-arm64     qemu-system-arm qemu-efi-aarch64
  uefi-amd64     qemu-system-x86 ovmf

Elsewhere, install QEMU, and name the firmware with --firmware.`,
		Args: cobra.NoArgs,
	}
	out, flags := addOutputFlag(cmd), cmd.Flags()
	addVMDirFlag(cmd, &opts.Dir)
	flags.StringVar(&opts.Image, "image", "", "release `file` for a new disk")
	flags.StringArrayVar(&configs, "config", nil,
		"YAML or env `file` for a new disk, in place of the built-in config; may be given twice")
	flags.StringVar(&opts.Kubeconfig, "kubeconfig", defaultVMKubeconfig, "`file` to write the admin's kubeconfig to")
	flags.BoolVar(&opts.Online, "online", false, "let the node reach the network through this machine")
	flags.IntVar(&opts.CPUs, "cpus", qemu.DefaultCPUs, "number of processors")
	flags.IntVar(&opts.MemoryMiB, "memory", qemu.DefaultMemoryMiB, "RAM in `MiB`")
	flags.StringVar(&opts.Firmware, "firmware", "",
		"U-Boot or UEFI `file`, as the board needs (default: the distribution's)")
	flags.BoolVar(&opts.SecureBoot, "secure-boot", false, "enforce Secure Boot with Microsoft's keys, on uefi-amd64")
	flags.DurationVar(&timeout, "timeout", 30*time.Minute, "how long to wait for Ready")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if opts.CPUs < 1 || opts.MemoryMiB < qemu.MinMemoryMiB {
			return usagef("a node needs --cpus of at least 1 and --memory of at least %d", qemu.MinMemoryMiB)
		}
		if opts.SecureBoot && opts.Firmware != "" {
			return usagef("--secure-boot uses the distribution's firmware, so it can't go with --firmware")
		}
		if opts.Config, err = config.ReadFiles(configs...); err != nil {
			return err
		}
		if opts.Ctl, err = os.Executable(); err != nil {
			return err
		}
		opts.Progress = cmd.ErrOrStderr()
		ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
		defer cancel()
		node, err := qemu.Up(ctx, opts)
		if errors.Is(err, qemu.ErrNoDisk) {
			return usagef("%w; name a release with --image", err)
		}
		if err != nil {
			return err
		}
		return out.print(cmd, node, func(w io.Writer) { printNextSteps(w, os.Args[0], node, opts.Dir) })
	}
	return cmd
}

// printNextSteps prints commands to try. It names only programs that exist, because a downloaded ctl has no Makefile
// and no kubectl.
func printNextSteps(w io.Writer, program string, node qemu.Node, dir string) {
	ctl, where := shellWord(program), flagUnlessDefault("dir", dir, defaultVMDir)
	fmt.Fprintf(w, "\n%s is Ready, with %s on slot %s. Try:\n\n", node.Name, node.Version, node.Slot)
	if node.Kubeconfig != "" {
		kubectl, found := findKubectl(program)
		fmt.Fprintf(w, "  %s --kubeconfig %s get nodes,pods -A", shellWord(kubectl), shellWord(node.Kubeconfig))
		if !found {
			fmt.Fprint(w, "    # install kubectl first")
		}
		flags := where + flagUnlessDefault("kubeconfig", node.Kubeconfig, defaultVMKubeconfig)
		demo := ctl + " vm demo --image NEXT_RELEASE" + flags
		if _, err := os.Stat("rootfs/payload"); err == nil && flags == "" {
			demo = "make demo"
		}
		fmt.Fprintf(w, "\n  %s    # upgrade it with kubectl apply\n", demo)
	}
	fmt.Fprintf(w, "  %s vm console%s    # its serial console; Ctrl-] leaves\n", ctl, where)
	fmt.Fprintf(w, "  %s vm down%s       # power it off\n", ctl, where)
}
