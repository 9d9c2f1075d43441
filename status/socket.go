package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"monok8s.io/monok8s/internal/retry"
)

// exchangeTimeout limits one exchange: connect, and read one JSON Report.
const exchangeTimeout = 10 * time.Second

// ErrNoAgent means that nothing listens on the socket.
var ErrNoAgent = errors.New("the agent is not running")

// Serve answers each connection to socket with a fresh report, until ctx ends;
// it then returns nil. It calls report concurrently.
func Serve(ctx context.Context, socket string, report func() Report) error {
	if err := os.MkdirAll(filepath.Dir(socket), 0o755); err != nil {
		return err
	}
	// A killed agent leaves its socket behind.
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := os.Chmod(socket, 0o600); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err == nil {
			go answer(conn, report)
		} else if retry.Sleep(ctx, time.Second) == nil {
			// Keep serving: a shortage of file descriptors is temporary, and the status is most needed then.
			slog.Warn("the status socket could not accept a connection", "error", err)
		}
	}
	return nil
}

func answer(conn net.Conn, report func() Report) {
	defer conn.Close()
	err := errors.Join(conn.SetDeadline(time.Now().Add(exchangeTimeout)), json.NewEncoder(conn).Encode(report()))
	if err != nil {
		slog.Debug("the client did not read the status", "error", err)
	}
}

// Fetch asks the agent on socket for its report.
func Fetch(ctx context.Context, socket string) (Report, error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return Report{}, ErrNoAgent
	} else if err != nil {
		return Report{}, fmt.Errorf("can't reach the agent: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var report Report
	if err := json.NewDecoder(conn).Decode(&report); err != nil {
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return Report{}, fmt.Errorf("the agent doesn't answer: %w", err)
	}
	return report, nil
}
