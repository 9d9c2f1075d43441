//go:build linux

package endpoints

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"monok8s.io/monok8s/node/tasks"
)

// drainTime lets a command that ends the agent, or moves its listener, still give its answer.
const drainTime = 3 * time.Second

// Server runs HTTP servers as tasks.
type Server struct {
	Tasks  *tasks.Runner
	Listen func(ctx context.Context, network, address string) (net.Listener, error)
}

// Serve serves at an address, in place of the task's last server. With an empty address it only stops that one.
func (s Server) Serve(ctx context.Context, task, address string, handler http.Handler) error {
	return s.ServeTLS(ctx, task, address, handler, nil)
}

// ServeTLS is Serve with TLS, unless secure is nil.
func (s Server) ServeTLS(ctx context.Context, task, address string, handler http.Handler, secure *tls.Config) error {
	s.Tasks.Stop(task)
	if address == "" {
		return nil
	}
	listener, err := s.listen(ctx, address)
	if err != nil {
		return err
	}
	s.Tasks.Start(task, func(ctx context.Context) (err error) {
		if listener == nil { // The last one failed.
			if listener, err = s.listen(ctx, address); err != nil {
				return err
			}
		}
		serving := listener
		listener = nil
		if secure != nil {
			serving = tls.NewListener(serving, secure)
		}
		return serveUntilDone(ctx, serving, handler)
	})
	return nil
}

// listen takes an absolute path for a Unix socket. Only root can connect to that, because of the agent's umask.
func (s Server) listen(ctx context.Context, address string) (net.Listener, error) {
	if !filepath.IsAbs(address) {
		return s.Listen(ctx, "tcp", address)
	}
	_ = os.Remove(address) // An agent that was killed has left its socket.
	return s.Listen(ctx, "unix", address)
}

func serveUntilDone(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug), // A port scan would fill the log.
	}
	defer server.Close()
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	_ = server.Shutdown(draining) // Close ends the requests that are left.
	// Once Serve has returned, the listener is closed.
	if err := <-ended; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
