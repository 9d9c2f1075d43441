package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/node/local"
	"monok8s.io/monok8s/status/doctor"
)

func init() { register("", newDoctor, newSupport) }

func newDoctor() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this node, and say what to do about each fault",
		Long: "Check this node, and say what to do about each fault. The first that fails is the\nlikeliest cause of " +
			"the others. The exit status is 1 if any does.",
		Args: cobra.NoArgs,
	}
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		facts, err := local.This().Examine(cmd.Context())
		if err != nil {
			return err
		}
		findings := doctor.Judge(facts)
		if err := out.print(cmd, findings, findings.WriteText); err != nil || findings.Cause() == nil {
			return err
		}
		return fmt.Errorf("start with the first check that failed: %s", findings.Cause().Check)
	}
	return cmd
}

func newSupport() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "support [FILE]",
		Short: "Write this node's state and logs to one file, with no secrets",
		Long:  "Write this node's state and logs to one file, with no secrets. The default is " + defaultBundle + ".",
		Args:  cobra.MaximumNArgs(1),
	}
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		written := struct {
			File string `json:"file"`
		}{append(args, defaultBundle)[0]}
		if info, err := os.Stat(written.File); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("%s is a folder or a device; name a file", written.File)
		}
		if err := durable.Write(written.File, 0o600, func(f *os.File) error {
			return local.This().Support(cmd.Context(), f)
		}); err != nil {
			return err
		}
		return out.print(cmd, written, func(w io.Writer) { fmt.Fprintln(w, "Wrote", written.File) })
	}
	return cmd
}
