// Package fileserver publishes a folder of releases over HTTP, and withholds the secrets that may lie beside them.
package fileserver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path"
	"time"
)

// Serve offers the files under root over HTTP, with ranges, until ctx ends.
func Serve(ctx context.Context, listener net.Listener, root *os.Root, log *slog.Logger) error {
	server := &http.Server{Handler: folder{root, log}, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	// Clients resume, so downloads under way are not waited for.
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

type folder struct {
	root *os.Root
	log  *slog.Logger
}

func (f folder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "this server is read-only", http.StatusMethodNotAllowed)
		return
	}
	name := path.Clean("/" + r.URL.Path)
	if err := f.send(w, r, name); err != nil {
		f.log.Warn("not served", "path", name, "client", r.RemoteAddr, "error", err)
		http.NotFound(w, r)
	}
}

// open returns a file or a folder, unless it is withheld.
func (f folder) open(name string) (*os.File, fs.FileInfo, error) {
	if err := checkName(name); err != nil {
		return nil, nil, err
	}
	// Opening a named pipe would block.
	if info, err := f.root.Stat(name); err != nil {
		return nil, nil, err
	} else if !info.IsDir() && !info.Mode().IsRegular() {
		return nil, nil, errors.New("it is not a regular file")
	}
	file, err := f.root.Open(name)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.IsDir() {
		err = checkContent(file, info)
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}

func (f folder) send(w http.ResponseWriter, r *http.Request, name string) error {
	name = path.Join(".", name)
	file, info, err := f.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if info.IsDir() {
		return f.list(w, name)
	}
	f.log.Info("serving", "path", name, "client", r.RemoteAddr, "range", r.Header.Get("Range"))
	// Last-Modified alone would miss a file that is replaced within a second.
	w.Header().Set("ETag", fmt.Sprintf(`"%x-%x"`, info.ModTime().UnixNano(), info.Size()))
	http.ServeContent(w, r, name, info.ModTime(), file)
	return nil
}

func (f folder) list(w http.ResponseWriter, name string) error {
	entries, err := fs.ReadDir(f.root.FS(), name)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	for _, entry := range entries {
		if file, _, err := f.open(path.Join(name, entry.Name())); err == nil {
			file.Close()
			fmt.Fprintln(w, entry.Name())
		}
	}
	return nil
}
