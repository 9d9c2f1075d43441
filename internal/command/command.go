// Package command runs a program until it exits, and adds the end of its standard error to a failure.
package command

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// Command is one run of a program. Errors name the program and never its
// arguments or environment.
type Command struct {
	Name   string
	Args   []string
	Dir    string
	Env    []string // added to this process's
	Stdin  io.Reader
	Log    io.Writer // gets a copy of standard error
	Output io.Writer // gets a copy of standard output
}

// Run runs a program and returns its standard output.
func Run(ctx context.Context, name string, args ...string) ([]byte, error) {
	return Command{Name: name, Args: args}.Run(ctx)
}

// Run returns the program's standard output, also when it fails. The error
// wraps an *exec.ExitError if the program ran. The end of ctx kills it.
func (c Command) Run(ctx context.Context) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	c.Log, c.Output = io.MultiWriter(&stderr, cmp.Or(c.Log, io.Discard)), io.MultiWriter(&stdout,
		cmp.Or(c.Output, io.Discard))
	err := c.Stream(ctx)
	if err == nil {
		return stdout.Bytes(), nil
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	if words := lastWords(stderr.String()); words != "" {
		err = fmt.Errorf("%w: %s", err, words)
	}
	return stdout.Bytes(), fmt.Errorf("%s: %w", filepath.Base(c.Name), err)
}

// Stream is like Run, for a program with unlimited output. It buffers nothing.
func (c Command) Stream(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, c.Name, c.Args...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Dir, c.Stdin, c.Output, c.Log
	cmd.Env = append(os.Environ(), c.Env...)
	cmd.SysProcAttr = diesWithParent()
	// Don't wait forever for a grandchild that keeps the pipes open.
	cmd.WaitDelay = 5 * time.Second
	return cmd.Run()
}

// lastWords returns the last lines of a program's output, without the stack traces that follow a Go program's crash.
func lastWords(text string) string {
	const n = 4
	var lines []string
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "goroutine ") {
			break
		}
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines[max(0, len(lines)-n):], "; ")
}
