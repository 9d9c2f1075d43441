package drivers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Insert loads a module's file into the running kernel, which checks its signature if it has one.
func Insert(file, parameters string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.FinitModule(int(f.Fd()), parameters, 0)
}

// Socket receives the kernel's uevents.
type Socket struct{ file *os.File }

// Listen opens a socket that queues every uevent from now on.
func Listen() (*Socket, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK,
		unix.NETLINK_KOBJECT_UEVENT)
	if err != nil {
		return nil, fmt.Errorf("opening a socket for uevents: %w", err)
	}
	const kernelGroup = 1
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: kernelGroup}); err != nil {
		return nil, errors.Join(fmt.Errorf("subscribing to uevents: %w", err), unix.Close(fd))
	}
	return &Socket{os.NewFile(uintptr(fd), "uevents")}, nil
}

// Next implements Events. Once a call's ctx has ended, the socket can only be closed.
func (s *Socket) Next(ctx context.Context) (string, error) {
	defer context.AfterFunc(ctx, func() { _ = s.file.SetReadDeadline(time.Now()) })() // It fails only after Close.
	event := make([]byte, 8<<10)
	size, err := s.file.Read(event)
	if errors.Is(err, unix.ENOBUFS) {
		s.drain()
		return "", ErrEventsLost
	}
	return string(event[:size]), err
}

// drain empties the queue. Until it is empty, the kernel drops every new event without saying so again, and a scan
// before then could miss a device.
func (s *Socket) drain() {
	conn, err := s.file.SyscallConn()
	if err != nil {
		return // The socket is closed, which the next read reports.
	}
	_ = conn.Control(func(fd uintptr) { // As above.
		for discard := make([]byte, 1); ; {
			if _, err := unix.Read(int(fd), discard); err != nil && !errors.Is(err, unix.ENOBUFS) {
				return
			}
		}
	})
}

// Close closes the socket.
func (s *Socket) Close() error { return s.file.Close() }
