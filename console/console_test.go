//go:build linux

package console

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// asUnderInit has the console wait for the first key with AwaitKey.
const asUnderInit = "--prompted"

// TestMain lets the test binary be the console, on a terminal of its own.
func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "console" {
		dir, prompted := os.Args[2], slices.Contains(os.Args, asUnderInit)
		if prompted {
			AwaitKey(os.Stdin, os.Stdout)
		}
		_ = Console{
			In: os.Stdin, Out: os.Stdout, Ctl: dir + "/ctl", ShellSwitch: dir + "/shell", Prompted: prompted,
			Summary: func() string { return "the summary\n" },
		}.Run(context.Background())
		return
	}
	os.Exit(m.Run())
}

const fakeCtl = `#!/bin/sh
case $1 in
fail) echo "it failed" >&2; exit 3;;
follow) echo following; exec sleep 120;;
stubborn) trap '' INT; echo following; exec sleep 120;;
ask) read -r answer; echo "got $answer";;
*) printf '[%s]' "$@"; echo;;
esac
`

// line is the far end of a serial line.
type line struct {
	t         *testing.T
	dir       string
	far, near *os.File
	unread    string
}

func connect(t *testing.T, flags ...string) *line {
	l := &line{t: t, dir: t.TempDir()}
	require.NoError(t, os.WriteFile(filepath.Join(l.dir, "ctl"), []byte(fakeCtl), 0o755))
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	require.NoError(t, err)
	require.NoError(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	require.NoError(t, err)
	l.far = os.NewFile(uintptr(fd), "ptmx")
	l.near, err = os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)

	cmd := exec.Command(os.Args[0], append([]string{"console", l.dir}, flags...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = l.near, l.near, l.near
	cmd.Env = append(os.Environ(), "PS1=sh# ", "ENV=")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		l.far.Close()
		l.near.Close()
	})
	l.until(prompt)
	return l
}

func (l *line) press(keys string) { fmt.Fprint(l.far, keys) }

// until returns what comes before text.
func (l *line) until(text string) string {
	l.t.Helper()
	require.NoError(l.t, l.far.SetReadDeadline(time.Now().Add(time.Minute)))
	for {
		if before, after, found := strings.Cut(l.unread, text); found {
			l.unread = after
			return strings.ReplaceAll(before, "\r\n", "\n")
		}
		buffer := make([]byte, 4096)
		n, err := l.far.Read(buffer)
		require.NoError(l.t, err, "waiting for %q after %q", text, l.unread)
		l.unread += string(buffer[:n])
	}
}

func (l *line) run(text string) string {
	l.t.Helper()
	l.press(text + "\r")
	l.until(text + "\r\n")
	return l.until(prompt)
}

func (l *line) allowShell() { require.NoError(l.t, os.WriteFile(l.dir+"/shell", nil, 0o644)) }

func TestLineRunsWithOrWithoutCtl(t *testing.T) {
	l := connect(t)
	assert.Equal(t, "[logs][a b]\n", l.run("logs 'a b'"))
	assert.Equal(t, "[status]\n", l.run("ctl status"))
	assert.Equal(t, "it failed\nexit status 3\n", l.run("fail"))
	l.press("status\r\n")
	l.until("[status]")
	l.until(prompt)
	assert.Equal(t, "\n", l.until(prompt), "the second half of a CRLF")
	time.Sleep(minTypingDelay + 100*time.Millisecond)
	assert.Equal(t, "the summary\n", l.run(""))
	assert.Contains(t, l.run("help"), "consoleShell")

	l.press("ask\r")
	l.until("ask\r\n")
	l.press("yes\r")
	assert.Equal(t, "yes\ngot yes\n", l.until(prompt))
}

func TestFirstKeyAtInitsPromptIsKeptAndEchoedOnce(t *testing.T) {
	l := connect(t, asUnderInit)
	l.press("s")
	assert.Empty(t, l.until("s"))
	l.press("tatus\r")
	assert.Equal(t, "tatus\n[status]\n", l.until(prompt))

	assert.Equal(t, "the summary\n", connect(t, asUnderInit).run(""))
}

func TestCtrlCEndsTheLineOrTheCommandAndNeverTheConsole(t *testing.T) {
	l := connect(t)
	l.press("half a li\x03")
	assert.Equal(t, "half a li^C\n", l.until(prompt))

	l.press("follow\r")
	l.until("following\r\n")
	l.press("\x1a\x03")
	assert.Equal(t, "^C\nexit status 130\n", strings.TrimPrefix(l.until(prompt), "^Z"))

	l.press("\x04\x1a\x1c\x13")
	assert.Equal(t, "[status]", strings.TrimSpace(l.run("status")))
}

func TestCommandThatIgnoresCtrlCIsKilledInTheEnd(t *testing.T) {
	l := connect(t)
	l.press("stubborn\r")
	l.until("following")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			l.press("\x03")
		}
	}()
	l.until("\nexit status 137\r\n")
}

func TestTypingGoesOnWhileTheAgentPrints(t *testing.T) {
	l := connect(t)
	l.press("sta")
	l.until("sta")
	fmt.Fprintln(l.near, "LoadConfig done")
	l.until("LoadConfig done\r\n")
	l.press("\x0c")
	l.until(prompt + "sta")
	assert.Equal(t, "[status]\n", l.run("tus"))
}

func TestShellNeedsItsSwitch(t *testing.T) {
	l := connect(t)
	assert.Regexp(t, "^the shell is off.*\nexit status 1\n$", l.run("shell"))
	assert.Contains(t, l.run("shell echo hi"), "the shell is off")

	l.allowShell()
	assert.Equal(t, "a  b\nexit status 4\n", l.run(`shell printf "a  b" | cat; exit 4`))
	assert.Len(t, l.run("shell echo "+strings.Repeat("x", 6000)), 6001)

	l.press("shell\r")
	l.until("sh# ")
	l.press("\x03")
	l.until("sh# ")
	l.press("stty raw -echo; exit 0\r")
	l.until(prompt)
	assert.Equal(t, "[status]\n", l.run("status"))
}
