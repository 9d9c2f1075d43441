// Package bootcmd sets U-Boot's bootcmd at install, so that it starts the boot script. This is the only change that
// monok8s makes to U-Boot's own environment.
//
// The environment has a single copy, and a board that finds it damaged stops at a prompt. So the package refuses to
// write whenever it is unsure.
package bootcmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/internal/retry"
)

// Options identify the environment to change.
type Options struct {
	Board board.Board
	// Disk is the device or image file that is being installed.
	Disk string
	// Root is the root folder of the system that runs on the board. It is empty when Disk is an image file, because
	// the machine that makes an image is not the board.
	Root string
	// Place names one of the board's places. If it is empty, Plan works it out from the running system.
	Place string
}

// Change is a new bootcmd that has been checked and not yet written.
type Change struct {
	// Old is empty if there was no bootcmd.
	Old, New string
	// Place is the name that the board's file gives to where the environment is.
	Place string

	area          area
	before, after []byte
}

var runsVariable = regexp.MustCompile(`\brun ([\w-]+)`)

// Plan finds the environment that U-Boot uses and checks it. It writes nothing.
func Plan(o Options) (*Change, error) {
	u := o.Board.UBoot
	switch {
	case u.Bootcmd == "":
		return nil, fmt.Errorf("the U-Boot of %s finds the boot script by itself, so there is no bootcmd to set",
			o.Board.Name)
	case len(u.Environment.Places) == 0:
		return nil, fmt.Errorf("ctl doesn't know where %s keeps U-Boot's environment; %s",
			o.Board.Name, manualSteps(u.Bootcmd))
	}
	place, err := o.choose()
	if err != nil {
		return nil, err
	}
	c := &Change{New: u.Bootcmd, Place: place.Name}
	if err := c.prepare(o, place); err != nil {
		return nil, fmt.Errorf("U-Boot's environment in %s: %w", place.Name, err)
	}
	return c, nil
}

func (c *Change) prepare(o Options, place board.Place) (err error) {
	if c.area, c.before, err = o.load(place); err != nil {
		return err
	}
	env, err := parse(c.before)
	if err != nil {
		return fmt.Errorf("%s: %w", c.area, err)
	}
	// This check also catches the environment of some other machine.
	for _, match := range runsVariable.FindAllStringSubmatch(c.New, -1) {
		if env.get(match[1]) == "" {
			return fmt.Errorf("it has no variable %q for the new bootcmd to fall back on; "+
				"restore the vendor's environment first", match[1])
		}
	}
	if c.Old = env.get("bootcmd"); c.Old == c.New {
		return nil
	}
	if c.after, err = env.with("bootcmd", c.New); err != nil {
		return err
	}
	return c.area.checkWritable()
}

// Where names the device and the offset.
func (c *Change) Where() string { return c.area.String() }

// Apply writes the environment and reads it back, unless bootcmd is already correct. It takes no context, because
// stopping halfway would leave the board unable to boot.
func (c *Change) Apply() error {
	if c.Old == c.New {
		return nil
	}
	whole, inner, err := c.area.readBlocks()
	if err == nil && !bytes.Equal(inner, c.before) {
		err = errors.New("something else changed it during the install")
	}
	if err != nil {
		return fmt.Errorf("U-Boot's environment in %s was left alone: %w; %s", c.area, err, manualSteps(c.New))
	}
	copy(inner, c.after)
	// A failed write may have damaged the environment already, so a retry can only help.
	write := func() error { return c.area.writeBlocks(whole) }
	if err := (retry.Backoff{Attempts: 3}).Do(context.Background(), write); err != nil {
		return fmt.Errorf("U-Boot's environment in %s may be damaged, which would stop the board at U-Boot's prompt; "+
			"restore it before you reboot: %w", c.area, err)
	}
	return nil
}

// PromptCommands returns the lines that set bootcmd at U-Boot's prompt.
func PromptCommands(bootcmd string) string { return "  setenv bootcmd '" + bootcmd + "'\n  saveenv" }

func manualSteps(bootcmd string) string {
	return "type this at U-Boot's prompt instead:\n" + PromptCommands(bootcmd)
}
