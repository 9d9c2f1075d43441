package remote

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"monok8s.io/monok8s/internal/clustertls"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/text"
)

// ErrUsage is wrapped by the error for a command line that the node refuses to run.
var ErrUsage = errors.New("the node won't run that")

// Client runs commands on one node.
type Client struct {
	// Node is [NAME=]HOST[:PORT]. With a name, the client accepts only the node of that name.
	Node string
	// CA is the cluster's CA certificate. Admin is a client certificate that it has signed.
	CA    []byte
	Admin tls.Certificate
	// Default is the only file that the node may write although the command line doesn't name it.
	Default string
	// FilePrefix is put before the name of each file that the command writes.
	FilePrefix     string
	Stdout, Stderr io.Writer
	// Sent, if set, is called with the progress of an upload.
	Sent func(done, size int64)
}

// Run returns the command's exit status.
func (c Client) Run(ctx context.Context, args []string) (int, error) {
	line, err := json.Marshal(args)
	if err != nil {
		return 0, err
	}
	limited, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	answer, err := c.post(limited, planPath, "application/json", bytes.NewReader(line), int64(len(line)))
	if err != nil {
		return 0, err
	}
	defer answer.Close()
	var plan Plan
	if err := json.NewDecoder(io.LimitReader(answer, 1<<20)).Decode(&plan); err != nil {
		return 0, fmt.Errorf("reading the node's answer: %w", err)
	}
	var reads, writes []string
	for n, i := range slices.Concat(plan.Reads, plan.Writes) {
		read := n < len(plan.Reads)
		if i < 0 || i >= len(plan.Args) || !namesFile(args, plan.Args[i]) && (read || plan.Args[i] != c.Default) {
			return 0, errors.New("the node asks for a file that the command line doesn't name")
		} else if read {
			reads = append(reads, plan.Args[i])
		} else if info, err := os.Stat(plan.Args[i]); err == nil && !info.Mode().IsRegular() {
			return 0, fmt.Errorf("%s is a folder or a device; name a file", plan.Args[i])
		} else {
			dir, name := filepath.Split(plan.Args[i])
			plan.Args[i] = dir + c.FilePrefix + name
			writes = append(writes, plan.Args[i])
		}
	}
	if c.FilePrefix != "" && len(writes) > 0 { // The command's messages must name the files that it really writes.
		if line, err = json.Marshal(plan.Args); err != nil {
			return 0, err
		}
	}
	if answer, err = c.upload(ctx, line, reads); err != nil {
		return 0, err
	}
	defer answer.Close()
	return c.follow(json.NewDecoder(answer), writes)
}

// namesFile reports whether a command line has a file as an argument, or as the value of a flag.
func namesFile(args []string, file string) bool {
	return slices.ContainsFunc(args[1:], func(arg string) bool {
		flag, value, hasValue := strings.Cut(arg, "=")
		return arg == file || hasValue && strings.HasPrefix(flag, "--") && value == file
	})
}

func (c Client) upload(ctx context.Context, line []byte, names []string) (io.ReadCloser, error) {
	// Build the form from pieces, so that its size is known and no file is held in memory.
	var between bytes.Buffer
	var pieces []io.Reader
	var size int64
	form := multipart.NewWriter(&between)
	cut := func() {
		pieces, size = append(pieces, strings.NewReader(between.String())), size+int64(between.Len())
		between.Reset()
	}
	_ = form.WriteField("args", string(line)) // A buffer takes every write.
	for _, name := range names {
		file, err := os.Open(name)
		if err != nil {
			return nil, fmt.Errorf("%w; for a file that is on the node, write node:PATH", err)
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil || !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is not a plain file", name)
		}
		_, _ = form.CreateFormField("file")
		cut()
		pieces, size = append(pieces, io.LimitReader(file, info.Size())), size+info.Size()
	}
	form.Close()
	cut()
	var done int64
	return c.post(ctx, runPath, form.FormDataContentType(),
		io.TeeReader(io.MultiReader(pieces...), writerFunc(func(data []byte) {
			done += int64(len(data))
			if c.Sent != nil && size > smallUpload {
				c.Sent(done, size)
			}
		})), size)
}

func (c Client) follow(stream *json.Decoder, writes []string) (int, error) {
	var f frame
	next := func() error {
		f = frame{}
		if err := stream.Decode(&f); err != nil {
			return fmt.Errorf("the connection ended before the command did: %w", err)
		}
		return nil
	}
	for {
		if err := next(); err != nil {
			return 0, err
		}
		if (f.File != nil || f.FileEnd) && len(writes) > 0 {
			err := durable.Write(writes[0], 0o600, func(file *os.File) (err error) {
				for err == nil && f.File != nil {
					if _, err = file.Write(f.File); err == nil {
						err = next()
					}
				}
				if err == nil && !f.FileEnd {
					err = errors.New("the node could not read it to its end")
				}
				return err
			})
			if err != nil {
				return 0, fmt.Errorf("%s was not written: %w", writes[0], err)
			}
			writes = writes[1:]
		}
		if f.Exit != nil {
			return *f.Exit, nil
		}
		if _, err := c.Stdout.Write(f.Stdout); err != nil {
			return 0, err
		}
		_, _ = c.Stderr.Write(f.Stderr) // There is nowhere else to say so.
	}
}

// address returns the node's address, and the name that it must have, if any.
func (c Client) address() (name, address string) {
	name, address, named := strings.Cut(c.Node, "=")
	if !named {
		name, address = "", c.Node
	}
	if _, _, err := net.SplitHostPort(address); err != nil {
		address = net.JoinHostPort(strings.Trim(address, "[]"), Port)
	}
	return name, address
}

// checkNode verifies the CA and the node's name.
func (c Client) checkNode(state tls.ConnectionState) error {
	cert, err := clustertls.Verify(state.PeerCertificates, c.CA)
	if err != nil {
		return fmt.Errorf("it is not a node of your kubeconfig's cluster: %w", err)
	}
	has, err := clustertls.NodeName(cert)
	if want, _ := c.address(); err == nil && want != "" && want != has {
		return fmt.Errorf("it is %q, not %q", has, want)
	}
	return err
}

func (c Client) post(ctx context.Context, path, kind string, body io.Reader, size int64) (io.ReadCloser, error) {
	_, address := c.address()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+address+path, body)
	if err != nil {
		return nil, err
	}
	request.ContentLength = size
	request.Header.Set("Content-Type", kind)
	transport := &http.Transport{
		DialContext: (&net.Dialer{
			Timeout: 10 * time.Second, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Count: 3},
		}).DialContext,
		DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{
			MinVersion: tls.VersionTLS13, InsecureSkipVerify: true, VerifyConnection: c.checkNode, // That does the verifying.
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &c.Admin, nil },
		},
	}
	response, err := transport.RoundTrip(request)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("nothing listens at %s; the node needs spec.remoteControlAddress, and an agent that runs",
			address)
	case err != nil && strings.Contains(err.Error(), "remote error: tls: internal error"):
		return nil, fmt.Errorf("the node at %s has no certificate, as it has not joined its cluster; its console says why",
			address)
	case err != nil:
		return nil, fmt.Errorf("reaching %s: %w", address, err)
	case response.StatusCode == http.StatusOK:
		return response.Body, nil
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // The status is enough.
	reason := text.Printable(strings.TrimSpace(string(answer)))
	if response.StatusCode == http.StatusBadRequest {
		return nil, fmt.Errorf("%w: %s", ErrUsage, reason)
	}
	return nil, fmt.Errorf("%s answered %d %s: %s", address, response.StatusCode,
		http.StatusText(response.StatusCode), reason)
}
