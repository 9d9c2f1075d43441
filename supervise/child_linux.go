package supervise

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// gateScript holds a child back until its record is written, and then executes the service under the same pid. If the
// supervisor dies first, the pipe closes and the service never runs. So no service ever runs without a record.
const gateScript = `read -r _ <&3 && exec "$@" 3<&-`

// drainTime limits the wait for a child's last output, because a process that left its group may keep the pipe open
// forever.
const drainTime = time.Second

// child is one run of a service.
type child struct {
	cmd     *exec.Cmd
	name    string
	record  record
	records records
}

func startChild(service Service, log io.Writer, records records) (*child, error) {
	// The previous run may have survived even KILL.
	if err := records.end(service.Name); err != nil {
		return nil, err
	}
	c, gate, err := startHeld(service, log)
	if err != nil {
		return nil, err
	}
	c.records = records
	if service.Prepare != nil {
		err = service.Prepare(c.record.PID)
	}
	if err == nil {
		err = records.write(service.Name, c.record)
	}
	if err == nil {
		_, err = gate.WriteString("\n")
	}
	gate.Close()
	if err != nil {
		_ = c.cmd.Wait() // It exits as the gate closes.
		return nil, err
	}
	return c, nil
}

// startHeld starts a child that waits for a line on gate.
func startHeld(service Service, log io.Writer) (c *child, gate *os.File, err error) {
	path, err := exec.LookPath(service.Path)
	if err != nil {
		return nil, nil, err
	}
	held, gate, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer held.Close()
	mark := rand.Text()
	cmd := exec.Command("/bin/sh", slices.Concat([]string{"-c", gateScript, service.Name, path}, service.Args)...)
	cmd.Env = slices.Concat(os.Environ(), service.Env, []string{markVariable + "=" + mark})
	cmd.Dir = "/"
	cmd.Stdout = lossy{log}
	cmd.Stderr = cmd.Stdout
	cmd.ExtraFiles = []*os.File{held}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = drainTime
	if err := cmd.Start(); err != nil {
		return nil, nil, errors.Join(err, gate.Close())
	}
	leader, err := readProcess(cmd.Process.Pid)
	if err != nil {
		return nil, nil, errors.Join(err, gate.Close(), cmd.Wait())
	}
	return &child{cmd: cmd, name: service.Name, record: record{
		PID: leader.pid, Started: leader.started, Mark: mark, StopTimeout: service.StopTimeout,
	}}, gate, nil
}

// lossy drops the output that doesn't fit on a full disk. An error would close the pipe, and SIGPIPE would then kill a
// healthy service.
type lossy struct{ log io.Writer }

func (l lossy) Write(p []byte) (int, error) {
	_, _ = l.log.Write(p)
	return len(p), nil
}

// wait waits until the child exits or ctx ends, stops the rest of its group, and describes how the child exited.
func (c *child) wait(ctx context.Context) string {
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		// Don't reap the child yet, so that its pid, which is also its group's ID, can't be reused.
		for unix.Waitid(unix.P_PID, c.record.PID, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
		}
	}()
	select {
	case <-exited:
	case <-ctx.Done():
	}
	if err := c.record.end(); err != nil {
		slog.Error("service won't stop", "service", c.name, "error", err)
		go func() { _ = c.cmd.Wait() }() // Its record stays, so that no second copy starts.
		return err.Error()
	}
	<-exited
	if err := c.records.remove(c.name); err != nil {
		slog.Warn("a stale record can't be removed", "service", c.name, "error", err)
	}
	if err := c.cmd.Wait(); c.cmd.ProcessState == nil {
		return err.Error()
	}
	return c.cmd.ProcessState.String()
}
