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

// forever is poll's timeout that never ends.
const forever = -1

// terminal is the console's input and output. Input that isn't a terminal works too.
type terminal struct {
	in, out *os.File
	editor  editor
}

// setModes puts the terminal in raw mode if eachKey is set, and otherwise in the mode that programs expect. It sets
// all modes, because a killed program can leave any of them changed. Output is always processed, because other
// processes print here too.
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

// showPrompt prints lead and the prompt in one write.
func (t *terminal) showPrompt(lead string) {
	t.setModes(true)
	fmt.Fprint(t.out, lead+prompt)
}

// readLine reads one byte at a time, so that any input after the line goes to the command.
func (t *terminal) readLine() (string, error) {
	var echoes strings.Builder
	for {
		var key [1]byte
		if _, err := io.ReadFull(t.in, key[:]); err != nil {
			return "", err
		}
		echo, line, done := t.editor.press(key[0])
		echoes.WriteString(echo)
		// Switch modes before echoing the newline, because the user may type for the command as soon as it appears.
		if line != "" {
			t.setModes(false)
		}
		if done || !t.keyComesWithin(burstMillis) {
			fmt.Fprint(t.out, echoes.String())
			echoes.Reset()
		}
		if done {
			return line, nil
		}
	}
}

// keyComesWithin reads nothing. The end of the input counts as a key.
func (t *terminal) keyComesWithin(millis int) bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(t.in.Fd()), Events: unix.POLLIN}}, millis)
		if err != unix.EINTR {
			return ready > 0
		}
	}
}
