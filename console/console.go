//go:build linux

// Package console is the prompt on a node's serial line. It runs each command as a separate process, so that a command
// that crashes doesn't end the prompt.
package console

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

// interruptsToKill is the number of Ctrl-Cs after which a command is killed.
const interruptsToKill = 3

// minTypingDelay is the least time from a prompt to an empty line that asks for the summary. An empty line that comes
// sooner is the second half of a CRLF, or was sent by a program.
const minTypingDelay = 500 * time.Millisecond

const helpFooter = `
At this prompt "ctl" may be left out. "shell" starts sh, and "shell LINE" runs
one line of it, if the config has consoleShell on. An empty line shows a
summary, and Tab completes a word.
`

// Console is a prompt on a terminal.
type Console struct {
	In, Out *os.File
	// Ctl is the program that runs each line, with the line's words as its arguments.
	Ctl string
	// ShellSwitch is the path of a file. The shell is available only while that file exists.
	ShellSwitch string
	// Summary returns the screen that an empty line shows.
	Summary func() string
	// Choices returns the completions that may follow some arguments of ctl.
	Choices func(words []string) []string
	// Prompted is whether AwaitKey has printed the first prompt.
	Prompted bool
}

// AwaitKey prints the prompt, and returns once there is input. It leaves the input for a Console to read.
// Most nodes never get a key, and so need no memory for a console's process.
func AwaitKey(in, out *os.File) {
	t := &terminal{in: in, out: out}
	t.showPrompt("")
	t.keyComesWithin(forever)
}

// Run prompts until the input or ctx ends. It handles the signals that a terminal sends, so ctx must not end on those.
// After ctx ends, a read of In may still be blocked, so the process is expected to exit.
func (c Console) Run(ctx context.Context) error {
	keys := make(chan os.Signal, interruptsToKill)
	signal.Notify(keys, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTSTP)
	defer signal.Stop(keys)
	t := &terminal{in: c.In, out: c.Out, editor: editor{choices: c.Choices}}
	defer t.setModes(false)
	ended := make(chan error, 1)
	go func() {
		var prompted time.Time // A prompt from AwaitKey counts as old.
		if !c.Prompted {
			prompted = time.Now()
			t.showPrompt("")
		}
		for {
			line, err := t.readLine()
			if err != nil {
				ended <- err
				return
			}
			outcome := c.do(line, keys)
			if line == "" && !t.editor.dropped && time.Since(prompted) > minTypingDelay {
				outcome = c.Summary()
			}
			prompted = time.Now()
			t.showPrompt(outcome)
		}
	}()
	select {
	case <-ctx.Done():
	case err := <-ended:
		if !errors.Is(err, io.EOF) {
			return fmt.Errorf("reading the console: %w", err)
		}
	}
	return nil
}

// do runs a line, and returns what to print before the next prompt.
func (c Console) do(line string, keys <-chan os.Signal) string {
	act, err := parse(line)
	var cmd *exec.Cmd
	switch {
	case err != nil:
		return failure(err, 2)
	case act.shell:
		if _, err := os.Stat(c.ShellSwitch); err != nil {
			return failure(errors.New("the shell is off; set spec.consoleShell to true in the node's config"), 1)
		}
		cmd = exec.Command("/bin/sh")
		if act.script != "" {
			cmd.Args = append(cmd.Args, "-c", act.script)
		}
	case len(act.args) > 0:
		cmd = exec.Command(c.Ctl, act.args...)
		cmd.Dir = os.TempDir() // The root is read-only.
	default:
		return ""
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.In, c.Out, c.Out
	interrupted, err := run(cmd, keys)
	if cmd.ProcessState == nil {
		return failure(err, 1)
	}
	code, outcome := exitStatus(cmd.ProcessState), ""
	// ctl always ends its output with a newline. A script may not, and neither does the echo of ^C.
	if interrupted || code != 0 && (act.shell || !cmd.ProcessState.Exited()) {
		outcome = "\n"
	}
	if code != 0 {
		return fmt.Sprintf("%sexit status %d\n", outcome, code)
	}
	if slices.Equal(act.args, []string{"help"}) {
		return helpFooter
	}
	return outcome
}

func failure(err error, code int) string { return fmt.Sprintf("%v\nexit status %d\n", err, code) }

// run runs a command in the console's process group, so that both get the terminal's signals.
func run(cmd *exec.Cmd, keys <-chan os.Signal) (interrupted bool, err error) {
	for len(keys) > 0 {
		<-keys // It was meant for the last command.
	}
	if err := cmd.Start(); err != nil {
		return false, err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for interrupts := 0; ; {
		select {
		case err := <-done:
			return interrupts+len(keys) > 0, err
		case key := <-keys:
			// The console has no job control to resume a suspended command.
			if key == syscall.SIGTSTP {
				_ = cmd.Process.Signal(syscall.SIGCONT)
			} else if interrupts++; interrupts >= interruptsToKill {
				_ = cmd.Process.Kill() // It may have exited just now.
			}
		}
	}
}

// exitStatus returns a process's exit status, or 128 plus the signal that killed it, as sh does.
func exitStatus(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
