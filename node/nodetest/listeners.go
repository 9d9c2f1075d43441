//go:build linux

package nodetest

import (
	"context"
	"net"
	"syscall"

	"monok8s.io/monok8s/internal/adoption/discovery"
)

// Listen returns a listener that Visit connects to.
func (n *Network) Listen(_ context.Context, _, address string) (net.Listener, error) {
	if err := n.calls.record("listen %s", address); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	l := &listener{closed: ctx.Done(), close: cancel, visitors: make(chan net.Conn)}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners == nil {
		n.listeners = map[string]*listener{}
	}
	n.listeners[address] = l
	return l, nil
}

// Visit connects to the machine from another one.
func (n *Network) Visit(_ context.Context, _, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	n.mu.Lock()
	l := n.listeners[":"+port]
	n.mu.Unlock()
	if err != nil || host != n.current().Address.Addr().String() {
		return nil, syscall.EHOSTUNREACH
	} else if l == nil {
		return nil, syscall.ECONNREFUSED
	}
	near, far := net.Pipe()
	select {
	case l.visitors <- far:
		return near, nil
	case <-l.closed:
		return nil, syscall.ECONNREFUSED
	}
}

type listener struct {
	closed   <-chan struct{}
	close    func()
	visitors chan net.Conn
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.visitors:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.close()
	return nil
}

func (*listener) Addr() net.Addr { return new(net.TCPAddr) }

// Announcement is what the machine says by multicast DNS.
type Announcement struct {
	Name    string
	Waiting *discovery.Description
}

// Announce holds an announcement until ctx ends.
func (n *Network) Announce(ctx context.Context, name string, waiting *discovery.Description) error {
	set := func(announced *Announcement) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.announced = announced
	}
	set(&Announcement{name, waiting})
	<-ctx.Done()
	set(nil)
	return nil
}

// Announced returns nil while the machine announces nothing.
func (n *Network) Announced() *Announcement {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.announced
}
