package netcfg

import (
	"context"
	"fmt"
	"net"
	"time"

	"monok8s.io/monok8s/internal/retry"
)

// CheckService returns nil once the name in a host:port resolves, and its port accepts a connection. When ctx ends, it
// says which of the two has failed.
func CheckService(ctx context.Context, service string) error {
	name, port, err := net.SplitHostPort(service)
	if err != nil {
		return err
	}
	for {
		// A try isn't cut short at the deadline, which would hide its real error.
		try, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		err := tryService(try, name, port)
		cancel()
		if err == nil || retry.Sleep(ctx, time.Second) != nil {
			return err
		}
	}
}

func tryService(ctx context.Context, name, port string) error {
	addresses, err := net.DefaultResolver.LookupHost(ctx, name)
	if err != nil {
		return fmt.Errorf("a pod can't resolve names: %w", err)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(addresses[0], port))
	if err != nil {
		return fmt.Errorf("a pod can't reach the Service %s: %w", name, err)
	}
	return conn.Close()
}
