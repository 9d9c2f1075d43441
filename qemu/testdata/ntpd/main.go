// Command ntpd serves, on a guest's loopback, a time that starts at its argument.
package main

import (
	"errors"
	"log"
	"net"
	"os"
	"time"

	"monok8s.io/monok8s/netcfg/clock/ntptest"
)

func main() {
	first, parseErr := time.Parse(time.DateOnly, os.Args[1])
	conn, err := net.ListenPacket("udp", "127.0.0.1:123")
	if err := errors.Join(parseErr, err); err != nil {
		log.Fatal(err)
	}
	started := time.Now()
	ntptest.Serve(conn, func() time.Time { return first.Add(time.Since(started)) })
}
