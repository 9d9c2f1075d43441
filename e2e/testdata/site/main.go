// Command site is the workload of the cluster and node tiers. It is alone in its image, so it
// stands in for a web server, a client and a shell.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "site:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 4 && args[0] == "serve":
		return serve(args[1], args[2], args[3])
	case len(args) == 2 && args[0] == "get":
		return get(args[1])
	case len(args) == 2 && args[0] == "reach":
		_, err := net.DialTimeout("tcp", args[1], 3*time.Second)
		return err
	case len(args) == 3 && args[0] == "write":
		return write(args[1], strings.NewReader(args[2]))
	case len(args) == 3 && args[0] == "fill":
		mib, err := strconv.ParseInt(args[2], 10, 64)
		return cmp.Or(err, write(args[1], io.LimitReader(rand.Reader, mib<<20)))
	case len(args) >= 3 && args[0] == "repeat":
		return repeat(args[1], exec.Command(args[2], args[3:]...))
	case len(args) == 2 && args[0] == "mount":
		return errors.Join(os.MkdirAll(args[1], 0o755), syscall.Mount("tmpfs", args[1], "tmpfs", 0, ""))
	case len(args) == 1 && args[0] == "wait":
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		defer stop()
		<-ctx.Done()
		return nil
	}
	return errors.New("usage: site serve ADDRESS DIR EDITION_FILE | get URL | reach ADDRESS | " +
		"write FILE TEXT | fill FILE MIB | repeat LINE COMMAND... | mount DIR | wait")
}

// write syncs, as a database does.
func write(name string, content io.Reader) error {
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return cmp.Or(err, file.Sync(), file.Close())
}

// repeat gives a program the same line of input, again and again.
func repeat(line string, program *exec.Cmd) error {
	program.Stderr = os.Stderr
	input, err := program.StdinPipe()
	for err = cmp.Or(err, program.Start()); err == nil; time.Sleep(20 * time.Millisecond) {
		_, err = fmt.Fprintln(input, line)
	}
	return err
}

func serve(address, dir, editionFile string) error {
	if edition, _ := os.ReadFile(editionFile); string(edition) == "crashing" {
		return errors.New("the till is on fire")
	}
	http.Handle("/", http.FileServer(http.Dir(dir)))
	http.HandleFunc("/edition", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, editionFile) })
	return http.ListenAndServe(address, nil)
}

func get(url string) error {
	response, err := (&http.Client{Timeout: 20 * time.Second}).Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}
