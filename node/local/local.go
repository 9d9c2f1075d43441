//go:build linux

// Package local has the commands that act on the node they run on, each in a process of its own. They read the node's
// files and ask its servers. They never build an agent. The agent calls some of them for an adoption and a USB stick.
package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/uptime"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/node/containers"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/identity"
	"monok8s.io/monok8s/status"
)

var (
	errNotANode  = errors.New("this machine is not a monok8s node: no agent has run in this boot")
	errNotFormed = errors.New("this node has no cluster yet; `ctl status` says how far it is")
	errWorker    = errors.New("this node is a worker; run this on a control plane")
)

// Node is a machine on which a command runs.
type Node struct {
	// Root is where its file system is.
	Root           string
	Uptime         func() time.Duration
	Reboot         func() error
	Tools          kubeadm.Tools
	ConnectRuntime func(endpoint, node string) (containers.Client, error)
	Dial           func(ctx context.Context, network, address string) (net.Conn, error)
}

// This returns the machine that this process runs on.
func This() Node {
	return Node{
		Root: "/", Uptime: uptime.Now, Reboot: boot.Reboot,
		Tools: kubeadm.SystemTools(), ConnectRuntime: containers.Connect, Dial: new(net.Dialer).DialContext,
	}
}

func (n Node) info() (host.Info, error) {
	info, err := host.Read(n.Root)
	info.Uptime, info.Reboot, info.Tools = n.Uptime, n.Reboot, n.Tools
	return info, err
}

// running is info for a command that needs an agent to have run in this boot.
func (n Node) running() (host.Info, error) {
	info, err := n.info()
	if !info.Exists(paths.Run) {
		return info, errNotANode
	}
	return info, err
}

// member is a node that has formed or joined a cluster.
type member struct {
	host.Info
	config  *v1alpha1.MonoKSConfig
	cluster kubeadm.Cluster
}

func (n Node) member(ctx context.Context) (m member, err error) {
	if m.Info, err = n.running(); err != nil {
		return m, err
	}
	if m.Info, err = m.Describe(ctx); err != nil {
		return m, err
	}
	formed, err := m.State().Journal().Identity()
	if err != nil {
		return m, err
	} else if formed == nil || m.Release.Kubernetes == nil {
		return m, errNotFormed
	}
	if m.config, err = m.ReadConfig(); err != nil {
		return m, fmt.Errorf("the node has no config: %w", err)
	}
	m.cluster = m.Cluster(identity.Complete(m.config.Spec, formed, m.Runtime.Endpoint))
	return m, nil
}

func (n Node) controlPlane(ctx context.Context) (member, error) {
	m, err := n.member(ctx)
	if err == nil && m.cluster.IsWorker() {
		err = errWorker
	}
	return m, err
}

// Status returns the agent's report, or what can be said without one.
func (n Node) Status(ctx context.Context) (status.Report, error) {
	report, err := status.Fetch(ctx, filepath.Join(n.Root, paths.StatusSocket))
	if err == nil {
		return report, nil
	}
	record, recordErr := boot.ReadFile(filepath.Join(n.Root, paths.BootRecord))
	if record == nil {
		return report, errors.Join(fmt.Errorf("%w; is this a monok8s node?", err), recordErr)
	}
	return record.Report(err), nil
}
