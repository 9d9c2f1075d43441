//go:build linux

package console

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// burstMillis is the longest gap within a paste. Its echo is printed in one
// write, so that a line from the agent can't land in the middle.
const burstMillis = 15

// terminal is the console's two ends. Input that isn't a terminal works too.
type terminal struct {
	in, out *os.File
	editor  editor
}

// setModes makes the terminal pass each key on, or else behave as programs
// expect. It starts from fixed modes, and not from those it found, because a
// killed program leaves any. Output is always processed: others print here too.
func (t *terminal) setModes(eachKey bool) {
	fd := int(t.in.Fd())
	modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return
	}
	modes.Iflag = unix.ICRNL | unix.IUTF8
	modes.Oflag = unix.OPOST | unix.ONLCR
	// Without NOFLSH, Ctrl-C would discard what the agent has just printed.
	modes.Lflag = unix.NOFLSH
	if !eachKey {
		modes.Lflag |= unix.ISIG | unix.ICANON | unix.IEXTEN | unix.ECHO | unix.ECHOE | unix.ECHOK | unix.ECHOKE | unix.ECHOCTL
	}
	modes.Cc[unix.VMIN], modes.Cc[unix.VTIME], modes.Cc[unix.VINTR] = 1, 0, keyInterrupt
	_ = unix.IoctlSetTermios(fd, unix.TCSETS, modes) // If the terminal is gone, the next read says so.
}

// readLine prints lead and the prompt in one write, and reads a line. It takes
// a byte at a time, to leave what follows the line to the command.
func (t *terminal) readLine(lead string) (string, error) {
	t.setModes(true)
	fmt.Fprint(t.out, lead+prompt)
	var echoes strings.Builder
	for {
		var key [1]byte
		if _, err := io.ReadFull(t.in, key[:]); err != nil {
			return "", err
		}
		echo, line, done := t.editor.press(key[0])
		echoes.WriteString(echo)
		// Whoever sees the line's end may type for the command at once.
		if line != "" {
			t.setModes(false)
		}
		if done || !t.keyFollows() {
			fmt.Fprint(t.out, echoes.String())
			echoes.Reset()
		}
		if done {
			return line, nil
		}
	}
}

func (t *terminal) keyFollows() bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(t.in.Fd()), Events: unix.POLLIN}}, burstMillis)
		if err != unix.EINTR {
			return ready > 0
		}
	}
}
