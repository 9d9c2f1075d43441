// Package support writes the support bundle: a node's logs and state, with secrets hidden.
package support

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// tailSize is how many bytes from the end of each file go into a bundle.
const tailSize = 1 << 20

const hidden = "<hidden>"

// secretPatterns match secrets by their format. Groups 1 and 2 are the text around the secret, which is kept.
var secretPatterns = []*regexp.Regexp{
	regexp.MustCompile(`(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\z)`),
	regexp.MustCompile(`()LS0tLS1CRUdJTi[A-Za-z0-9+/=]+`), // PEM in base64
	regexp.MustCompile(`()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`),
	regexp.MustCompile(`(\b[a-z0-9]{6}\.)[a-z0-9]{16}\b`),
	regexp.MustCompile(`(?i)(\b(?:bearer|authorization: *basic) +)[\w.~+/=-]{8,}`),
	regexp.MustCompile(`(?i)([\w-]*(?:password|passwd|secret|token|signature|credential)(?:=|["']? *= *|["']: *)["']?` +
		`|\b(?:password|passwd): *["']?)[^\s&"']+`),
	regexp.MustCompile(`(://)[^\s/@"]+(@)`),
}

// Bundle writes a gzipped tar file. Close returns any error from the earlier writes.
type Bundle struct {
	zip     *gzip.Writer
	tar     *tar.Writer
	secrets []string
	err     error
}

// New returns a bundle that hides the given secrets, and any text that looks like a secret.
func New(w io.Writer, secrets []string) *Bundle {
	zip := gzip.NewWriter(w)
	b := &Bundle{zip: zip, tar: tar.NewWriter(zip), secrets: secrets}
	for _, secret := range secrets {
		if u, err := url.Parse(secret); err == nil {
			if password, _ := u.User.Password(); len(password) > 3 { // A shorter one would match ordinary text.
				b.secrets = append(b.secrets, password)
			}
		}
	}
	return b
}

// Add adds a file. If readErr is set, the text is incomplete, and the error becomes the file's last line.
func (b *Bundle) Add(name string, text []byte, readErr error) {
	if readErr != nil {
		text = append(text, "\nmonok8s: "+readErr.Error()+"\n"...)
	}
	for _, secret := range b.secrets {
		text = bytes.ReplaceAll(text, []byte(secret), []byte(hidden))
	}
	for _, pattern := range secretPatterns {
		text = pattern.ReplaceAll(text, []byte("${1}"+hidden+"${2}"))
	}
	header := &tar.Header{Name: path.Join("support", name), Mode: 0o644, Size: int64(len(text)), ModTime: time.Now()}
	b.err = errors.Join(b.err, b.tar.WriteHeader(header))
	if b.err == nil {
		_, b.err = b.tar.Write(text)
	}
}

// AddFiles adds the end of each file that matches, under its own path.
func (b *Bundle) AddFiles(patterns ...string) {
	for _, pattern := range patterns {
		names, _ := filepath.Glob(pattern) // It fails only on a malformed pattern.
		for _, name := range names {
			text, err := tail(name)
			b.Add(strings.TrimPrefix(name, "/"), text, err)
		}
	}
}

func tail(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	start, _ := f.Seek(-tailSize, io.SeekEnd) // A shorter file is read whole.
	text, err := io.ReadAll(io.LimitReader(f, tailSize))
	if start > 0 {
		// Drop the partial first line: part of a secret would not be recognized and hidden.
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
	return text, err
}

// Close finishes the bundle.
func (b *Bundle) Close() error { return errors.Join(b.err, b.tar.Close(), b.zip.Close()) }
