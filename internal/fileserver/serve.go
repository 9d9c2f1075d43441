package image

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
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

// withheld names are those of unfinished files, and of the signing key that is
// likely to lie beside the releases.
func withheld(name string) bool {
	return strings.HasPrefix(name, ".") || strings.EqualFold(path.Ext(name), ".key")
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

func (f folder) send(w http.ResponseWriter, r *http.Request, name string) error {
	if slices.ContainsFunc(strings.Split(name, "/"), withheld) {
		return fs.ErrPermission
	}
	name = path.Join(".", name)
	info, err := f.root.Stat(name)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return f.list(w, name)
	case !info.Mode().IsRegular():
		return fs.ErrInvalid
	}
	file, err := f.root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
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
		if !withheld(entry.Name()) {
			fmt.Fprintln(w, entry.Name())
		}
	}
	return nil
}
