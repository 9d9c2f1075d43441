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

// gateScript holds a child back until its record is written, and then becomes
// the service under the same pid. If the supervisor dies first, the pipe closes
// and the service never runs, so there is no instant at which one runs unrecorded.
const gateScript = `read -r _ <&3 && exec "$@" 3<&-`

// drainTime bounds the wait for a child's last output, because a process that
// left its group may hold the pipe for good.
const drainTime = time.Second

// child is one run of a service.
type child struct {
	cmd     *exec.Cmd
	name    string
	record  record
	records records
}

func startChild(service Service, log io.Writer, records records) (*child, error) {
	// The run before this one may have outlived even KILL.
	if err := records.end(service.Name); err != nil {
		return nil, err
	}
	c, gate, err := startHeld(service, log)
	if err != nil {
		return nil, err
	}
	c.records = records
	if err = records.write(service.Name, c.record); err == nil {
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

// lossy drops what a full disk won't take. An error would close the pipe, and
// SIGPIPE would then end a healthy service.
type lossy struct{ log io.Writer }

func (l lossy) Write(p []byte) (int, error) {
	_, _ = l.log.Write(p)
	return len(p), nil
}

// wait waits for the child to exit or ctx to end, ends what is left of its
// group, and says how the child went.
func (c *child) wait(ctx context.Context) string {
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		// An unreaped child keeps its pid, and so its group's, from being reused.
		for unix.Waitid(unix.P_PID, c.record.PID, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
		}
	}()
	select {
	case <-exited:
	case <-ctx.Done():
	}
	if err := c.record.end(); err != nil {
		slog.Error("service won't stop", "service", c.name, "error", err)
		go func() { _ = c.cmd.Wait() }() // Its record stays, and bars a second copy.
		return err.Error()
	}
	<-exited
	if err := c.records.remove(c.name); err != nil {
		slog.Warn("a stale record stays", "service", c.name, "error", err)
	}
	if err := c.cmd.Wait(); c.cmd.ProcessState == nil {
		return err.Error()
	}
	return c.cmd.ProcessState.String()
}
