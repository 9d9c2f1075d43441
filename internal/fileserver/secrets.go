package fileserver

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/klauspost/compress/zstd"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/textfile"
)

// checkName returns why a path is withheld whatever it holds, or nil. An unfinished file is a hidden one.
func checkName(name string) error {
	for part := range strings.SplitSeq(name, "/") {
		if part != "." && strings.HasPrefix(part, ".") || strings.EqualFold(path.Ext(part), ".key") {
			return errors.New("hidden files and .key files are withheld")
		}
	}
	return nil
}

// credential matches a private key in PEM's or minisign's format, and a kubeconfig.
var credential = regexp.MustCompile(`PRIVATE KEY-----|minisign .*secret key|client-key-data|\bkind"?: *"?Config\b`)

// checkContent returns why a file is withheld, or nil. A text file is judged by its content, because a copy may have
// lost its name and its mode. For most other files, the mode is the only sign.
func checkContent(file io.ReaderAt, info fs.FileInfo) error {
	read := func(size int64) io.Reader { return io.NewSectionReader(file, 0, size) }
	if image.IsRelease(read(info.Size())) {
		return nil
	}
	start, err := io.ReadAll(read(textfile.MaxSize + 1))
	if err != nil {
		return err
	}
	text, notText := textfile.Decode(start)
	if notText != nil {
		text = start
	}
	switch {
	case notText != nil && info.Mode().Perm()&0o044 == 0:
		return errors.New("only its owner may read it, so it may hold secrets; run chmod a+r to publish it")
	case notText != nil && isBackup(read(info.Size())):
		return errors.New("it is a backup, which holds the cluster's keys and Secrets")
	case bytes.IndexByte(text, 0) >= 0:
		return nil // A program, such as ctl itself, may contain the words below.
	case credential.Match(text):
		return errors.New("it holds a private key or a kubeconfig")
	case config.SetsSecret(text):
		return errors.New("it holds a cluster's keys, a token or another secret setting")
	}
	return nil
}

// isBackup reports whether r is a tar under zstd that starts with backup.json, as `ctl etcd snapshot` writes it.
func isBackup(r io.Reader) bool {
	unpacked, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(64<<20))
	if err != nil {
		return false
	}
	defer unpacked.Close()
	first, err := tar.NewReader(io.LimitReader(unpacked, 64<<10)).Next()
	return err == nil && first.Name == "backup.json"
}
