// Package demo upgrades a node in QEMU as its user would: it serves a release,
// applies an OSUpgrade with kubectl, and follows it to the end.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/qemu"
)

// Options describe one run of the demo.
type Options struct {
	// Image is the release file to upgrade to.
	Image string
	// ExpectFallback is for a broken release. Run then succeeds only if the node goes back.
	ExpectFallback bool
	// Kubectl is the program, and Kubeconfig an admin's credentials for the node.
	Kubectl, Kubeconfig string
	// Out gets the kubectl commands and their output. Progress gets the node's
	// console and what is being waited for.
	Out, Progress io.Writer
}

const (
	name        = "demo"
	namespace   = "kube-system"
	releasePath = "/release.img.zst"
)

// Run returns nil once the upgrade is Completed. A later Run resumes an upgrade that is under way, and replaces one
// that failed.
func Run(ctx context.Context, vm *qemu.VM, opts Options) error {
	if _, err := exec.LookPath(opts.Kubectl); err != nil {
		return fmt.Errorf("%w; name a kubectl with --kubectl", err)
	}
	k := kubectl{Options: opts, cache: filepath.Join(vm.Dir, "kubectl-cache"), interval: 4 * time.Second}
	if err := k.checkKubeconfig(ctx, "https://"+vm.APIAddress.String()); err != nil {
		return err
	}
	release, err := image.Inspect(ctx, opts.Image, nil)
	if err != nil {
		return err
	}
	server, err := serve(vm.ServeAddress.String(), opts.Image)
	if err != nil {
		return err
	}
	defer server.Close()
	url := vm.ServeURL + releasePath
	fmt.Fprintf(opts.Progress, "Serving %s to the node as %s.\n", opts.Image, url)

	ctx, stop := context.WithCancelCause(ctx)
	relayed := make(chan struct{})
	go func() {
		defer close(relayed)
		stop(relayConsole(ctx, vm, opts.Progress))
	}()
	err = k.upgrade(ctx, manifest(release, url, opts.ExpectFallback))
	stop(nil)
	<-relayed
	switch cause := context.Cause(ctx); {
	case err == nil:
	case errors.Is(cause, qemu.ErrNotRunning):
		return errors.New("the VM stopped during the upgrade; after `ctl vm up`, this command resumes it")
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted; the OSUpgrade stays, and this command resumes it")
	}
	return err
}

func serve(address, path string) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serve the release: %w; stop what else serves this VM", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc(releasePath, func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, path) })
	server := &http.Server{Handler: mux}
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	return server, nil
}

// manifest returns the OSUpgrade. It uses a catalog, because only a catalog carries the index's checksum, which lets
// the node fetch only the chunks that it lacks.
func manifest(release image.Info, url string, expectFallback bool) string {
	healthTimeout := "20m"
	if expectFallback {
		healthTimeout = "8m" // All of it is spent waiting.
	}
	return fmt.Sprintf(`apiVersion: monok8s.io/v1alpha1
kind: OSUpgrade
metadata:
  name: %s
  namespace: %s
spec:
  desiredVersion: %s
  healthTimeout: %[7]s # An emulated control plane is slow to start.
  catalog:
    inline: |
      images:
        - version: %[3]s
          url: %s
          checksum: %s
          indexChecksum: %s
`, name, namespace, release.Version, url, release.Checksum, release.IndexChecksum, healthTimeout)
}

var (
	newline = regexp.MustCompile(`\n`)
	banner  = regexp.MustCompile(`monok8s v\S+ on slot`)
)

// relayConsole copies the node's console to w, which shows progress while the API server is down. It leaves out the
// firmware's part of a boot.
func relayConsole(ctx context.Context, vm *qemu.VM, w io.Writer) error {
	var text strings.Builder
	console := vm.Console()
	console.Echo = &text // Echo hides secrets.
	console.SkipToNow()
	for firmware := false; ; text.Reset() {
		if _, _, err := console.Expect(ctx, newline); err != nil {
			return err
		}
		for line := range strings.Lines(qemu.Prompt.ReplaceAllString(text.String(), "")) {
			firmware = qemu.FirmwareBanner.MatchString(line) || firmware && !banner.MatchString(line)
			if !firmware && strings.TrimSpace(line) != "" {
				fmt.Fprint(w, "  console | ", line)
			}
		}
	}
}
