package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/bootenv/bootcmd"
)

// bootcmdStep is the part of an install that makes U-Boot run the boot script.
type bootcmdStep struct {
	// set and place are the flags.
	set   bool
	place string

	board  board.Board
	change *bootcmd.Change
}

// plan prepares the change. It prints the old value now, so that it is on the screen whatever happens later.
func (s *bootcmdStep) plan(w io.Writer, b board.Board, disk string) error {
	s.board = b
	if !s.set {
		return nil
	}
	opts := bootcmd.Options{Board: b, Disk: disk, Place: s.place}
	info, err := os.Stat(disk)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		opts.Root = "/"
	}
	if s.change, err = bootcmd.Plan(opts); errors.Is(err, bootcmd.ErrWhichPlace) {
		return fmt.Errorf("--set-bootcmd: %w; name the one that the board starts from with --uboot-env", err)
	} else if err != nil {
		return fmt.Errorf("--set-bootcmd: %w", err)
	}
	fmt.Fprintf(w, "U-Boot's environment: %s (%s)\nOld bootcmd: %s\nNew bootcmd: %s\n",
		s.change.Place, s.change.Where(), cmp.Or(s.change.Old, "(none)"), s.change.New)
	return nil
}

// finish applies the change. It runs after the disk is complete, so that bootcmd never boots a partial install.
func (s *bootcmdStep) finish(w io.Writer) error {
	switch c := s.change; {
	case c != nil && c.Old == c.New:
		fmt.Fprintln(w, "bootcmd was set already.")
	case c != nil:
		if err := c.Apply(); err != nil {
			return err
		}
		fmt.Fprintln(w, "Set bootcmd, and read it back.")
	case s.board.UBoot.Bootcmd != "":
		fmt.Fprintf(w, "U-Boot's environment was not changed. Unless that has been done before, "+
			"type this at its prompt:\n%s\n", bootcmd.PromptCommands(s.board.UBoot.Bootcmd))
	}
	return nil
}
