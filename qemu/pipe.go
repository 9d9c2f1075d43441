package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"
)

// stream is a connection whose sending half can be closed alone.
type stream interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Pipe forwards one connection from the guest, which QEMU passes as a socket, to a loopback port of the host. It
// returns once both sides have finished.
func Pipe(ctx context.Context, socket *os.File, address netip.AddrPort) error {
	if !address.Addr().IsLoopback() {
		return fmt.Errorf("%s is not a loopback address", address)
	}
	conn, err := net.FileConn(socket)
	if err != nil {
		return fmt.Errorf("this command is for QEMU to run: %w", err)
	}
	defer conn.Close()
	guest, ok := conn.(stream)
	if !ok {
		return errors.New("this command is for QEMU to run, on a stream socket")
	}
	// The socket is also standard error. Closing it keeps our errors from reaching the guest as part of the server's
	// response.
	defer func() { _ = guest.CloseWrite() }()

	conn, err = (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, "tcp", address.String())
	if err != nil {
		return err
	}
	server := conn.(*net.TCPConn)
	hangUp := func() { _, _ = server.Close(), guest.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	defer server.Close()

	// Wait for both directions. Exiting with unread data would reset the guest's socket, and the guest would lose the
	// end of the response.
	done := make(chan error, 2)
	go func() { done <- forward(guest, server) }()
	go func() { done <- forward(server, guest) }()
	return errors.Join(<-done, <-done)
}

// forward copies one direction until EOF, and then closes the destination for writing.
func forward(to, from stream) error {
	_, err := io.Copy(to, from)
	return errors.Join(err, to.CloseWrite())
}
