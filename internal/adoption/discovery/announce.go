package discovery

import (
	"context"
	"net"
	"time"

	"github.com/pion/mdns/v2"

	"monok8s.io/monok8s/internal/adoption"
	"monok8s.io/monok8s/internal/retry"
)

// renewAfter limits the memory of the library, which caches every record that it hears.
const renewAfter = time.Minute

// Announce answers for a node's name on every link, until ctx ends. With a description, which needs no MAC, the node
// is also listed as waiting. It follows the links and addresses as they come and go.
func Announce(ctx context.Context, name string, waiting *Description) error {
	for ctx.Err() == nil {
		if err := announceUntilChange(ctx, name, waiting); err != nil {
			return err
		}
	}
	return nil
}

func announceUntilChange(ctx context.Context, name string, waiting *Description) error {
	links, state, err := multicastLinks()
	if err != nil {
		return err
	}
	if len(links) > 0 { // The node's status reports a missing carrier.
		conn, err := open(links, announcement(name, waiting, links[0])...)
		if err != nil {
			return err
		}
		defer conn.Close()
	}
	ctx, cancel := context.WithTimeout(ctx, renewAfter)
	defer cancel()
	for retry.Sleep(ctx, time.Second) == nil {
		if _, now, err := multicastLinks(); err != nil || now != state {
			return err
		}
	}
	return nil
}

func announcement(name string, waiting *Description, link net.Interface) []mdns.ServerOption {
	options := []mdns.ServerOption{mdns.WithLocalNames(name + ".local")}
	if waiting == nil {
		return options
	}
	description := *waiting
	description.MAC = link.HardwareAddr.String()
	return append(options, mdns.WithService(mdns.ServiceInstance{
		Instance: name, Service: serviceType, Domain: "local", Port: adoption.Port, Text: description.text(),
	}))
}
