// Command payload builds the programs of each Kubernetes minor that it is given. Tests then find them in the cache,
// and don't compile while other tests run nodes. Run it at the top of the checkout.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"

	"monok8s.io/monok8s/rootfs/payload"
)

func main() {
	arch := flag.String("arch", runtime.GOARCH, "the architecture to build for, as in GOARCH")
	flag.Parse()
	if flag.NArg() == 0 {
		fmt.Fprintln(os.Stderr, "usage: payload [-arch GOARCH] MINOR...")
		os.Exit(2)
	}
	b := payload.Builder{Source: ".", Arch: *arch, Log: os.Stderr}
	for _, minor := range flag.Args() {
		if err := build(context.Background(), b, minor); err != nil {
			fmt.Fprintln(os.Stderr, "payload:", err)
			os.Exit(1)
		}
	}
}

func build(ctx context.Context, b payload.Builder, minor string) error {
	if _, err := b.Kubernetes(ctx, minor); err != nil {
		return err
	}
	return errors.Join(
		errorOf(b.Etcd(ctx, minor)), errorOf(b.Images(ctx, minor)),
		errorOf(b.Containerd(ctx)), errorOf(b.CNIPlugins(ctx)), errorOf(b.CoreDNS(ctx)), errorOf(b.Pause(ctx)),
	)
}

func errorOf[T any](_ T, err error) error { return err }
