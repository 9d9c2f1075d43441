package main

import (
	"strings"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/rootfs"
)

func init() { register("image", newImageKernelConfig) }

func newImageKernelConfig() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kernel-config",
		Short: "Print the options that your own kernel needs for a board",
		Long: "Print the options that your own kernel needs for a board and a runtime, as a fragment for the\n" +
			"kernel's scripts/kconfig/merge_config.sh. Merge it into a config that already boots the board.",
		Example: "  ctl image kernel-config --board mono-gateway-dk --runtime crio > monok8s.config",
		Args:    cobra.NoArgs,
	}
	name := cmd.Flags().String("board", board.QEMU, "the machine: "+strings.Join(board.Names(), ", "))
	runtime := cmd.Flags().String("runtime", "", "crio or containerd (default: enough for both)")
	osAlone := cmd.Flags().Bool("no-kubernetes", false, "leave out what only Kubernetes needs")
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *osAlone && *runtime != "" {
			return usagef("--no-kubernetes leaves out the runtime, so --runtime would do nothing")
		}
		config, err := rootfs.KernelConfigFor(*name, !*osAlone, *runtime)
		if err != nil {
			return err
		}
		return out.print(cmd, config, config.WriteText)
	}
	return cmd
}
