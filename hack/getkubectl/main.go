// Command getkubectl builds the kubectl that goes with a release, for this
// machine. Run it at the top of the checkout.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/rootfs/payload"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: getkubectl MINOR OUT")
		os.Exit(2)
	}
	if err := build(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "getkubectl:", err)
		os.Exit(1)
	}
}

func build(minor, out string) error {
	path, err := payload.Builder{Source: ".", OS: runtime.GOOS, Log: os.Stderr}.Kubectl(context.Background(), minor)
	if err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return durable.Copy(out, f, 0o755)
}
