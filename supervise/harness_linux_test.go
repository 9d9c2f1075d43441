package supervise

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	waitLimit = time.Minute
	tick      = 10 * time.Millisecond
)

// TestMain lets the test binary play an agent that a test can kill.
func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == "agent" {
		s, err := New(os.Args[2], os.Args[2])
		if err == nil {
			err = s.Start(script("svc", os.Args[3]))
		}
		if err != nil {
			panic(err)
		}
		time.Sleep(2 * waitLimit)
		return
	}
	os.Exit(m.Run())
}

func script(name, text string) Service {
	return Service{Name: name, Path: "/bin/sh", Args: []string{"-c", text}, StopTimeout: waitLimit}
}

// node is a folder of logs and records.
type node struct {
	t   *testing.T
	dir string
}

func newNode(t *testing.T) node { return node{t, t.TempDir()} }

func (n node) supervisor() *Supervisor {
	s, err := New(n.dir, n.dir)
	require.NoError(n.t, err)
	n.t.Cleanup(s.StopAll)
	return s
}

// agent runs a script as the service "svc" of a supervisor in another process.
func (n node) agent(text string) (kill func()) {
	cmd := exec.Command(os.Args[0], "agent", n.dir, text)
	cmd.Stderr = os.Stderr
	require.NoError(n.t, cmd.Start())
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	n.t.Cleanup(kill)
	return kill
}

func (n node) log(name string) string {
	data, _ := os.ReadFile(filepath.Join(n.dir, name+".log"))
	return string(data)
}

// announced waits for a service to log "LABEL PID", and returns that process.
func (n node) announced(name, label string) process {
	n.t.Helper()
	var pid int
	require.Eventually(n.t, func() bool {
		_, rest, _ := strings.Cut(n.log(name), label+" ")
		number, _, ended := strings.Cut(rest, "\n")
		pid, _ = strconv.Atoi(number)
		return ended
	}, waitLimit, tick, "no %q in the log", label)
	return n.watch(pid)
}

func (n node) watch(pid int) process {
	p, err := readProcess(pid)
	if err != nil {
		return process{}
	}
	n.t.Cleanup(func() { p.signal(syscall.SIGKILL) })
	return p
}

func alive(p process) bool {
	now, err := readProcess(p.pid)
	return err == nil && now.started == p.started && !now.exited
}

func (n node) forge(name string, rec record, bootID string) {
	own, err := claimRecords(n.dir)
	if bootID != "" {
		own.bootID = bootID
	}
	require.NoError(n.t, errors.Join(err, own.write(name, rec)))
}

// stranger starts a group that no supervisor owns, and returns its leader and another member.
func (n node) stranger() (cmd *exec.Cmd, leader, member process) {
	cmd = exec.Command("/bin/sh", "-c", "sleep 120 & echo $!; wait")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	out, err := cmd.StdoutPipe()
	require.NoError(n.t, err)
	require.NoError(n.t, cmd.Start())
	n.t.Cleanup(func() { _ = cmd.Wait() })
	var pid int
	_, err = fmt.Fscan(out, &pid)
	require.NoError(n.t, err)
	return cmd, n.watch(cmd.Process.Pid), n.watch(pid)
}
