package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/boot"
)

func init() { register("bootenv", newBootenvScript) }

// scriptReport is what "bootenv script" prints.
type scriptReport struct {
	State   bootenv.ScriptState `json:"state"`
	Message string              `json:"message"`
}

func newBootenvScript() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "script",
		Short: "Say whether this node boots with its release's boot script",
		Long: `Say whether this node boots with its release's boot script.

A node takes a release's script by itself, after the commit, and keeps the installed
script to fall back on. A script that an older ctl installed takes no updates.
--reinstall replaces it, with no fallback. That rewrites three sectors of the boot
partition. If a power cut destroys one of them, the disk must be installed again.`,
		Args: cobra.NoArgs,
	}
	discard := cmd.Flags().Bool("discard", false, "boot with the installed script, until a release brings another")
	reinstall := cmd.Flags().Bool("reinstall", false, "replace an installed script that takes no updates")
	out := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *discard && *reinstall {
			return usagef("give either --discard or --reinstall")
		}
		record, err := boot.Read()
		if err != nil {
			return err
		}
		if record == nil {
			return errors.New("this machine didn't boot monok8s; run this on a node, or with --node")
		}
		script, commandLine, err := boot.Script("/")
		if err != nil {
			return err
		}
		store := record.Disk.State()
		state, err := store.ScriptState(script, commandLine)
		switch {
		case err != nil:
		case *reinstall && state != bootenv.ScriptFixed:
			err = errors.New("the installed script takes updates already, so nothing was changed")
		case *reinstall:
			state, err = bootenv.ScriptPending, reinstallScript(*record)
		case *discard && state != bootenv.ScriptFixed:
			if err = store.DiscardScript(); err == nil {
				state, err = store.ScriptState(script, commandLine)
			}
		}
		if err != nil {
			return err
		}
		report := scriptReport{state, state.Explain()}
		if *reinstall {
			report.Message = "the installed script is replaced, and the next boot uses it"
		}
		return out.print(cmd, report, func(w io.Writer) { fmt.Fprintln(w, report.Message) })
	}
	return cmd
}

func reinstallScript(record boot.Record) error {
	state, err := record.Disk.State().Read()
	if err != nil {
		return err
	}
	if state.Trial != bootenv.NoSlot {
		return fmt.Errorf("slot %s is on trial; wait for the trial to end", state.Trial)
	}
	b, err := board.Get(record.Manifest.Board)
	if err != nil {
		return err
	}
	script, err := bootenv.Script(b)
	if err == nil {
		err = record.Disk.State().ClearScript()
	}
	if err != nil {
		return err
	}
	return record.Disk.ReplaceBootFile(disk.File{Name: bootenv.ScriptName, Data: script})
}
