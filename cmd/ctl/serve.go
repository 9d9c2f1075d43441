package main

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"monok8s.io/monok8s/internal/fileserver"
)

func init() { register("", newServe) }

func newServe() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve DIR",
		Short: "Serve a folder of releases over HTTP",
		Long: `Serve the files in DIR until interrupted, to anyone who can reach the address.
Files with secrets are not served: keys, kubeconfigs, backups, disk images, and configs
with a token or keys. Neither are hidden files, and links that lead out of DIR.`,
		Args: cobra.ExactArgs(1),
	}
	out := addOutputFlag(cmd)
	listen := addListenFlag(cmd, "127.0.0.1:8080",
		"the `address` to listen on; :8080 is open to other machines, and port 0 picks a free one")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := listen.check(); err != nil {
			return err
		}
		root, err := os.OpenRoot(args[0])
		if err != nil {
			return err
		}
		defer root.Close()
		listener, err := listen.open()
		if err != nil {
			return err
		}
		defer listener.Close()
		result := struct {
			URL string `json:"url"`
		}{servedURL(listener.Addr().(*net.TCPAddr))}
		if err := out.print(cmd, result, func(w io.Writer) { fmt.Fprintln(w, result.URL) }); err != nil {
			return err
		}
		if !cmd.Flags().Changed("listen") {
			cmd.PrintErrln("Only this machine can reach it; --listen :8080 opens it to others.")
		}
		return fileserver.Serve(cmd.Context(), listener, root, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
	}
	return cmd
}

// servedURL returns the server's URL. For a wildcard address, which no client can use, it picks one of this machine's
// addresses.
func servedURL(address *net.TCPAddr) string {
	ip := address.IP
	if ip.IsUnspecified() {
		ip = net.IPv4(127, 0, 0, 1)
		own, _ := net.InterfaceAddrs() // Without the list, loopback still works.
		for _, candidate := range own {
			if network, ok := candidate.(*net.IPNet); ok && network.IP.To4() != nil && network.IP.IsGlobalUnicast() {
				ip = network.IP
				break
			}
		}
	}
	return "http://" + net.JoinHostPort(ip.String(), strconv.Itoa(address.Port)) + "/"
}
