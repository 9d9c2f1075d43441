//go:build linux

package pid1

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// The kernel prints on every terminal that a console= argument names, but gives init only the last. A board with a
// screen names a serial port too, and init offers the same output and a prompt on each.

const activeConsoles = "/sys/class/tty/console/active"

// openOtherTerminals returns the kernel's consoles other than init's own. It leaves out a port that the machine lacks.
func openOtherTerminals() (others []*os.File) {
	var own unix.Stat_t
	if unix.Fstat(int(os.Stdin.Fd()), &own) != nil || own.Rdev != unix.Mkdev(5, 1) {
		return nil // In a namespace, sysfs lists the host's consoles.
	}
	active, _ := os.ReadFile(activeConsoles) // Without the list, init has its own terminal.
	for _, name := range otherConsoles(string(active)) {
		if tty := openTerminal("/dev/" + name); tty != nil {
			others = append(others, tty)
		}
	}
	return others
}

// otherConsoles drops the last name, which is that of /dev/console.
func otherConsoles(active string) []string {
	names := strings.Fields(active)
	return names[:max(0, len(names)-1)]
}

// openTerminal doesn't wait for a modem's carrier, and returns nil if there is no such terminal.
func openTerminal(path string) *os.File {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err == nil {
		// With nothing plugged in, flow control would block every line that init prints.
		modes.Iflag &^= unix.IXON
		modes.Cflag = modes.Cflag&^unix.CRTSCTS | unix.CLOCAL
		err = unix.IoctlSetTermios(fd, unix.TCSETS, modes)
	}
	if err != nil || unix.SetNonblock(fd, false) != nil {
		unix.Close(fd)
		return nil
	}
	return os.NewFile(uintptr(fd), path)
}

// terminals writes to each of its files. One that fails doesn't keep the output from the others.
type terminals []*os.File

func (t terminals) Write(p []byte) (int, error) {
	for _, tty := range t {
		_, _ = tty.Write(p)
	}
	return len(p), nil
}
