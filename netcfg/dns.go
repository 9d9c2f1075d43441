//go:build linux

package netcfg

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"monok8s.io/monok8s/internal/retry"
)

// AskNameserver returns nil if a server accepts the node's queries. It asks for localhost, which a resolver answers by
// itself, so the check also passes on an air-gapped site.
func AskNameserver(ctx context.Context, server netip.AddrPort) error {
	query, err := (&dnsmessage.Message{
		Header: dnsmessage.Header{RecursionDesired: true},
		Questions: []dnsmessage.Question{{
			Name: dnsmessage.MustNewName("localhost."), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET,
		}},
	}).Pack()
	if err != nil {
		return err
	}
	return retry.Backoff{Attempts: 2}.Do(ctx, func() error {
		conn, err := new(net.Dialer).DialContext(ctx, "udp", server.String())
		if err != nil {
			return errors.New("has no route to it")
		}
		defer conn.Close()
		reply := make([]byte, 512)
		_, writeErr := conn.Write(query)
		deadlineErr := conn.SetReadDeadline(time.Now().Add(2 * time.Second))
		size, err := conn.Read(reply)
		header, parseErr := new(dnsmessage.Parser).Start(reply[:size])
		if errors.Join(writeErr, deadlineErr, err, parseErr) != nil {
			return errors.New("doesn't answer")
		} else if header.RCode == dnsmessage.RCodeRefused {
			return errors.New("refuses this node's queries")
		}
		return nil
	})
}
