//go:build linux

package pid1

import (
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/supervise"
)

// screen writes PID 1's messages to the console, and to init.log while that is open.
type screen struct {
	out io.Writer
	log atomic.Pointer[supervise.Log]
	// others get a copy of all that goes to out.
	others atomic.Pointer[terminals]
}

// addTerminals needs /dev and /sys.
func (s *screen) addTerminals() {
	others := terminals(openOtherTerminals())
	s.others.Store(&others)
}

func (s *screen) otherTerminals() terminals {
	if others := s.others.Load(); others != nil {
		return *others
	}
	return nil
}

func (s *screen) say(format string, args ...any) {
	line := text.Printable(fmt.Sprintf(format, args...))
	fmt.Fprintln(s.out, line)
	fmt.Fprintln(s.otherTerminals(), line)
	s.note(line)
}

// note writes a line to the log only.
func (s *screen) note(line string) {
	fmt.Fprintln(s, time.Now().UTC().Format(time.RFC3339), line)
}

// warn reports an error that doesn't stop the boot.
func (s *screen) warn(what string, err error) {
	if err != nil {
		s.say("monok8s: %s: %v", what, err)
	}
}

// Write appends to the log. It never fails, so that a full disk can't break
// the pipe of a child whose output is copied here.
func (s *screen) Write(p []byte) (int, error) {
	if log := s.log.Load(); log != nil {
		_, _ = log.Write(p)
	}
	return len(p), nil
}

func (s *screen) closeLog() {
	if log := s.log.Swap(nil); log != nil {
		log.Close()
	}
}

// ignoreFlowControl prevents a stray Ctrl-S, or noise on the serial line, from blocking every process that prints.
func ignoreFlowControl(tty *os.File) {
	if modes, err := unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS); err == nil {
		modes.Iflag &^= unix.IXON
		_ = unix.IoctlSetTermios(int(tty.Fd()), unix.TCSETS, modes) // The console works without.
	}
}
