package main

import (
	"context"
	"os"

	"monok8s.io/monok8s/internal/command"
)

// promtool is unpacked and not installed, because on Debian 12 its package would start a Prometheus server. Later
// releases have a package of its own.
var promtool = need{"prometheus", "promtool"}

const unpackPromtool = "apt-get download promtool || apt-get download prometheus; " +
	"dpkg-deb --extract prom*.deb .; install usr/bin/promtool /usr/local/bin"

func addPromtool(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "promtool")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	_, err = command.Command{Name: "sh", Args: []string{"-ec", unpackPromtool}, Dir: dir}.Run(ctx)
	return err
}
