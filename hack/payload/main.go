// Command payload builds, for this machine, the programs of each Kubernetes minor
// that it is given. Tests that run side by side then find them in the cache, and
// don't starve each other. Run it at the top of the checkout.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"monok8s.io/monok8s/rootfs/payload"
)

func main() {
	ctx, b := context.Background(), payload.Builder{Source: ".", Log: os.Stderr}
	err := errors.Join(errorOf(b.Containerd(ctx)), errorOf(b.CNIPlugins(ctx)), errorOf(b.CoreDNS(ctx)))
	for _, minor := range os.Args[1:] {
		err = errors.Join(err, errorOf(b.Kubernetes(ctx, minor)), errorOf(b.Etcd(ctx, minor)), errorOf(b.Etcdutl(ctx, minor)), errorOf(b.Images(ctx, minor)))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "payload:", err)
		os.Exit(1)
	}
}

func errorOf[T any](_ T, err error) error { return err }
