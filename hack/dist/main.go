// Command dist writes all that a user downloads to out/dist. It takes the flags
// of `ctl image build`. Run it at the top of the checkout, once out/ctl is built.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"monok8s.io/monok8s/hack/internal/buildflags"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	flags, err := buildflags.Parse(args)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return dist{
		source: ".", ctl: "out/ctl", out: "out/dist", log: os.Stderr, diskImages: true,
		platforms: []platform{{"linux", "arm64"}, {"linux", "amd64"}, {"darwin", "arm64"}, {"darwin", "amd64"}},
	}.write(ctx, plan(flags, stockBoards...))
}
