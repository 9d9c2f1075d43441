package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"monok8s.io/monok8s/internal/clustertls"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/users"
)

// smallUpload is the largest upload that is kept in memory, so that a node with a full disk still accepts a config.
const smallUpload = 4 << 20

// recheckEvery is how long a command that is running outlasts its user's credential.
const recheckEvery = 5 * time.Second

// Server runs commands for a cluster's users.
type Server struct {
	// Program runs the command lines that Plan accepts.
	Program string
	Plan    func(args []string) (Plan, error)
	// Credential returns the cluster's CA, and the node's certificate that it has signed.
	Credential func() (ca []byte, own tls.Certificate, err error)
	// RoleOf returns the role of a certificate from that CA, or why it has none.
	RoleOf func(pkix.Name) (users.Role, error)
	// Memory and Disk are folders for the files of the commands that are running.
	Memory, Disk string
	// Spare is the free space that an upload must leave on Disk.
	Spare int64
}

// TLS returns the settings of the server's listener. ServeHTTP checks the client, so that a refusal can give its reason.
func (s *Server) TLS() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, ClientAuth: tls.RequireAnyClientCert,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			_, own, err := s.Credential()
			return &own, err
		}}
}

// Sweep removes the files of commands that a reboot has interrupted.
func (s *Server) Sweep() {
	_ = errors.Join(os.RemoveAll(s.Memory), os.RemoveAll(s.Disk)) // The next sweep tries again.
}

// client is a user whom the node has admitted.
type client struct {
	auditLog
	subject pkix.Name
	role    users.Role
}

// authorize returns an error unless the client is a user of the node's cluster.
func (s *Server) authorize(r *http.Request) (client, error) {
	ca, _, err := s.Credential()
	if err != nil || r.TLS == nil {
		return client{}, errors.New("the node has no cluster")
	}
	cert, err := clustertls.Verify(r.TLS.PeerCertificates, ca)
	if err != nil {
		// This is not logged, or anyone who can reach the port could push real entries out of the log.
		return client{}, fmt.Errorf("your certificate is not valid for this node's cluster: %w", err)
	}
	c := client{auditLog: auditLog{user: cert.Subject.CommonName, from: r.RemoteAddr}, subject: cert.Subject}
	if c.role, err = s.RoleOf(cert.Subject); err != nil {
		c.refused(nil, err)
	}
	return c, err
}

// untilRevoked returns a context that ends when the client's credential is revoked.
func (s *Server) untilRevoked(ctx context.Context, c client) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for retry.Sleep(ctx, recheckEvery) == nil {
			if _, err := s.RoleOf(c.subject); err != nil {
				cancel(err)
			}
		}
	}()
	return ctx, cancel
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	user, err := s.authorize(r)
	if err != nil {
		w.Header().Set("Connection", "close")
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	switch {
	case r.Method == http.MethodPost && r.URL.Path == planPath:
		var plan Plan
		if plan, err = s.readPlan(r.Body, user); err == nil {
			_ = json.NewEncoder(w).Encode(plan) // The client notices an answer that is cut short.
			return
		}
		http.Error(w, err.Error(), http.StatusBadRequest)
	case r.Method == http.MethodPost && r.URL.Path == runPath:
		if err := s.run(w, r, user); err != nil {
			_, _ = io.Copy(io.Discard, r.Body) // Otherwise the client would see only a broken pipe.
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	default:
		http.NotFound(w, r)
	}
}

func (s *Server) readPlan(r io.Reader, user client) (Plan, error) {
	var args []string
	if err := json.NewDecoder(io.LimitReader(r, 1<<20)).Decode(&args); err != nil {
		return Plan{}, fmt.Errorf("reading the command line: %w", err)
	}
	plan, err := s.Plan(args)
	if err == nil && user.role != users.Admin && !plan.ForViewers {
		err = fmt.Errorf("%s has the role %s, and this takes an admin", user.user, user.role)
	}
	if err != nil {
		user.refused(args, err)
	}
	return plan, err
}

// run runs a command and streams its output. It returns an error only before it has begun the response.
func (s *Server) run(w http.ResponseWriter, r *http.Request, user client) error {
	form, err := r.MultipartReader()
	if err != nil {
		return err
	}
	part, err := form.NextPart()
	if err != nil {
		return err
	}
	plan, err := s.readPlan(part, user)
	if err != nil {
		return err
	}
	// Use memory by default, so that a node with a full disk can still write a support bundle.
	parent, room := s.Memory, durable.Room(filepath.Dir(s.Disk))-s.Spare
	if r.ContentLength > max(smallUpload, room) {
		return fmt.Errorf("the node has no room for %d MiB more; serve the file, and give its URL", r.ContentLength>>20)
	} else if r.ContentLength > smallUpload || len(plan.Writes) > 0 && room > 0 {
		parent = s.Disk
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// Keep each file's name, because messages quote it and it determines a config's format.
	for _, i := range slices.Concat(plan.Reads, plan.Writes) {
		plan.Args[i] = filepath.Base(plan.Args[i])
	}
	for _, i := range plan.Reads {
		if part, err = form.NextPart(); err == nil {
			err = receive(filepath.Join(dir, plan.Args[i]), part)
		}
		if err != nil {
			return fmt.Errorf("taking %s: %w", plan.Args[i], err)
		}
	}
	// Read the request to its end, or net/http won't notice when the client disconnects.
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		return err
	}
	user.started(plan.Args)
	out := &frames{w: w}
	ctx, cancel := s.untilRevoked(r.Context(), user)
	defer cancel(nil)
	exitStatus := s.execute(ctx, plan, dir, out)
	user.ended(plan.Args, exitStatus)
	out.send(frame{Exit: &exitStatus})
	return nil
}

func receive(path string, from io.Reader) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, from)
	return errors.Join(err, f.Close())
}

func (s *Server) execute(ctx context.Context, plan Plan, dir string, out *frames) (exitStatus int) {
	stderr := out.writer(func(data []byte) frame { return frame{Stderr: data} })
	err := command.Command{
		Name: s.Program, Args: plan.Args, Dir: dir, Log: stderr, Output: out.writer(func(data []byte) frame {
			return frame{Stdout: data}
		}),
	}.Stream(ctx)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exit.ExitCode()
	}
	for _, i := range plan.Writes {
		if err == nil {
			err = out.sendFile(filepath.Join(dir, plan.Args[i]))
		}
	}
	if err != nil {
		fmt.Fprintln(stderr, "ctl:", cmp.Or(context.Cause(ctx), err))
		return 1
	}
	return 0
}

// frames writes frames to a response, and flushes each one.
type frames struct {
	mu sync.Mutex
	w  http.ResponseWriter
}

func (f *frames) send(one frame) {
	f.mu.Lock()
	defer f.mu.Unlock()
	control := http.NewResponseController(f.w)
	// A failure ends the request's context, and so the command.
	_ = errors.Join(control.SetWriteDeadline(time.Now().Add(10*time.Minute)),
		json.NewEncoder(f.w).Encode(one), control.Flush())
}

type writerFunc func([]byte)

func (w writerFunc) Write(data []byte) (int, error) {
	w(data)
	return len(data), nil
}

func (f *frames) writer(wrap func([]byte) frame) io.Writer {
	return writerFunc(func(data []byte) { f.send(wrap(data)) })
}

func (f *frames) sendFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.Copy(f.writer(func(data []byte) frame { return frame{File: data} }), file); err != nil {
		return err
	}
	f.send(frame{FileEnd: true})
	return nil
}
