package discovery

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/pion/mdns/v2"

	"monok8s.io/monok8s/internal/adoption"
	"monok8s.io/monok8s/internal/text"
)

// maxNodes limits what a flood of forged announcements can make Browse list.
const maxNodes = 1000

// Node is one that waits for a config. Its texts are safe to print.
type Node struct {
	Name string `json:"name"`
	// Address is an IPv4 one if the node has any. A link-local one has this machine's link as its zone.
	Address netip.Addr `json:"address"`
	Description
}

// Browse asks on every link until ctx ends, and returns the nodes that have answered, by name.
func Browse(ctx context.Context) ([]Node, error) {
	conn, err := openOnAllLinks()
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	found := map[string]Node{}
	conn.OnServiceDiscovered(func(event mdns.ServiceEvent) {
		mu.Lock()
		defer mu.Unlock()
		node, valid := nodeOf(event)
		if valid && len(found) < maxNodes && !found[node.Name].Address.Is4() {
			found[node.Name] = node
		}
	})
	if err = conn.Browse(ctx, serviceType); err == nil {
		<-ctx.Done()
	}
	conn.Close() // It waits for the last call of the function above.
	nodes := slices.AppendSeq([]Node{}, maps.Values(found))
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes, err
}

func nodeOf(event mdns.ServiceEvent) (node Node, valid bool) {
	node = Node{Name: event.Instance.Instance, Address: event.Addr}
	for _, entry := range event.Instance.Text {
		for _, field := range node.fields() {
			if field.key == entry.Key {
				*field.value = text.Printable(strings.Join(strings.Fields(text.Truncate(string(entry.Value), 64)), " "))
			}
		}
	}
	// The library also reports other services that it overhears.
	return node, event.Instance.Service == serviceType && adoption.IsName(node.Name)
}

// Lookup asks for a node's address until it answers or ctx ends. A node answers until its adoption is complete.
func Lookup(ctx context.Context, name string) (netip.Addr, error) {
	conn, err := openOnAllLinks()
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	_, address, err := conn.QueryAddr(ctx, name+".local")
	return address, err
}
