//go:build linux

package pid1

import (
	"context"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/term"

	"monok8s.io/monok8s/console"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/supervise"
)

// restarter keeps one ctl command running.
type restarter struct {
	// stop sends the command TERM, and doesn't start it again.
	stop func()
	done chan struct{}
}

// ctlCommand is a command that init keeps running.
type ctlCommand struct {
	name  string
	flags []string
	// await, if set, delays each start until it returns.
	await    func()
	setStdio stdioSetup
	// watch may be nil.
	watch watcher
}

// stdioSetup fills in a child's standard files, and returns the files to close once the child has started.
type stdioSetup func(*syscall.ProcAttr, *screen) ([]*os.File, error)

// watcher runs beside one run of a command. Its context ends with that run, or when a shutdown begins.
type watcher func(context.Context, *child)

func keepRunning(cmd ctlCommand, r *reaper, s *screen) *restarter {
	ctx, cancel := context.WithCancel(context.Background())
	k := &restarter{stop: cancel, done: make(chan struct{})}
	go func() {
		defer close(k.done)
		var pace supervise.Pace
		for {
			if cmd.await != nil {
				select {
				case <-ctx.Done():
				case err := <-begin(func() error { cmd.await(); return nil }):
					s.warn("waiting to start the "+cmd.name, err)
				}
			}
			if ctx.Err() != nil {
				return
			}
			began := time.Now()
			how := runOnce(ctx, cmd, r, s)
			if ctx.Err() != nil {
				return
			}
			pause := pace.Next(time.Since(began))
			s.say("monok8s: the %s ended (%s); starting it again in %s", cmd.name, how, pause)
			if retry.Sleep(ctx, pause) != nil {
				return
			}
		}
	}()
	return k
}

// runOnce runs a command until it exits, and describes how it exited.
func runOnce(ctx context.Context, cmd ctlCommand, r *reaper, s *screen) string {
	// A separate session keeps the console's Ctrl-C away from the agent.
	attr := &syscall.ProcAttr{Dir: "/", Env: os.Environ(), Sys: &syscall.SysProcAttr{Setsid: true}}
	spare, err := cmd.setStdio(attr, s)
	var c *child
	if err == nil {
		c, err = r.start(paths.Ctl, append([]string{"ctl", cmd.name}, cmd.flags...), attr)
	}
	for _, file := range spare {
		file.Close()
	}
	if err != nil {
		return err.Error()
	}
	defer context.AfterFunc(ctx, func() {
		r.signal(c, syscall.SIGTERM)
		r.signal(c, syscall.SIGCONT)
	})()
	running, ended := context.WithCancel(ctx)
	defer ended()
	if cmd.watch != nil {
		begin(func() error { cmd.watch(running, c); return nil })
	}
	<-c.done
	if c.status.Signaled() {
		return "signal: " + c.status.Signal().String()
	}
	return fmt.Sprintf("exit status %d", c.status.ExitStatus())
}

// agentFiles sends the agent's standard error to init.log, so that its last errors and panics can be read after it has
// exited.
func agentFiles(attr *syscall.ProcAttr, s *screen) ([]*os.File, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	stderr, err := pipeTo(s)
	if err != nil {
		return []*os.File{null}, err
	}
	attr.Files = []uintptr{null.Fd(), os.Stdout.Fd(), stderr.Fd()}
	spare := []*os.File{null, stderr}
	if len(s.otherTerminals()) == 0 {
		return spare, nil
	}
	stdout, err := pipeTo(append(terminals{os.Stdout}, s.otherTerminals()...))
	if err != nil {
		return spare, err
	}
	attr.Files[1] = stdout.Fd()
	return append(spare, stdout), nil
}

// pipeTo returns a file whose output is copied to w, which must not fail.
func pipeTo(w io.Writer) (*os.File, error) {
	words, file, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	go func() {
		defer words.Close()
		_, _ = io.Copy(w, words)
	}()
	return file, nil
}

// consoleOn is the console of a terminal. It starts at the first key, and controls the terminal, so that Ctrl-C sends
// a signal.
func consoleOn(in, out *os.File) ctlCommand {
	return ctlCommand{
		name: "console", flags: []string{"--prompted"},
		await: func() { console.AwaitKey(in, out) },
		setStdio: func(attr *syscall.ProcAttr, _ *screen) ([]*os.File, error) {
			attr.Files = []uintptr{in.Fd(), out.Fd(), out.Fd()}
			attr.Sys.Setctty = term.IsTerminal(int(in.Fd()))
			return nil, nil
		},
	}
}
