// Command pause holds a pod's namespaces open. In a pod that shares its
// process namespace it is PID 1, so it also reaps the orphans.
package main

import (
	"os"
	"os/signal"
	"syscall"
)

func main() {
	// kubeadm asks for the version, to see that a pod can run to its end.
	if len(os.Args) > 1 && os.Args[1] == "-v" {
		println("pause")
		return
	}
	// Apart, so that a burst of exits can't crowd out the request to stop.
	stop, exited := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
	signal.Notify(exited, syscall.SIGCHLD)
	for {
		reap()
		select {
		case <-stop:
			return
		case <-exited:
		}
	}
}

func reap() {
	for {
		if pid, _ := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); pid <= 0 {
			return
		}
	}
}
