//go:build linux

// Package kubeapi owns the agent's connections to the API server, and its list of the cluster's Nodes.
package kubeapi

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/node/host"
)

// Connection has the agent's two clients. The steps that write their credentials connect them.
type Connection struct {
	Host    *host.Host
	Cluster func() kubeadm.Cluster

	admin, own atomic.Pointer[kube.Client]
}

// ConnectAdmin makes the client that Admin returns.
func (c *Connection) ConnectAdmin() error {
	client, err := c.Cluster().API().Admin()
	if err == nil {
		c.admin.Store(client)
	}
	return err
}

// ConnectOwn makes the client that Own returns.
func (c *Connection) ConnectOwn() error {
	client, err := c.Cluster().API().Kubelet()
	if err == nil {
		c.own.Store(client)
	}
	return err
}

// Admin returns a client of this node's own API server that may do anything. It is nil on a worker.
func (c *Connection) Admin() *kube.Client { return c.admin.Load() }

// Own returns the client that has the kubelet's credential.
func (c *Connection) Own() *kube.Client { return c.own.Load() }

// NodeName returns the name of this node's Node.
func (c *Connection) NodeName() string { return c.Cluster().Spec.NodeName }

// ServerReady returns nil if this control plane's API server is ready.
func (c *Connection) ServerReady(ctx context.Context) error { return ServerReady(ctx, c.Admin()) }

// NodeReady is the step that waits for the kubelet to report Ready in this boot.
func (c *Connection) NodeReady(ctx context.Context) error {
	return NodeReady(ctx, c.Own(), c.NodeName(), c.Host.BootID)
}

// OwnNode gets this node's Node.
func (c *Connection) OwnNode(ctx context.Context) (*corev1.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	return c.Own().Nodes().Get(ctx, c.NodeName(), metav1.GetOptions{})
}

// OwnPods lists the pods that are bound to this node.
func (c *Connection) OwnPods(ctx context.Context) ([]corev1.Pod, error) {
	if c.Own() == nil {
		return nil, errors.New("the node has not reached its cluster yet")
	}
	return c.Own().PodsOn(ctx, c.NodeName())
}

// DeleteOwnPod deletes one of this node's pods at once, and reports whether that pod will never run again. A pod that has
// finished is left, with its logs. The API server doesn't know a static pod by its UID.
func (c *Connection) DeleteOwnPod(ctx context.Context, uid string) (ended bool, err error) {
	pods, err := c.OwnPods(ctx)
	i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return string(pod.UID) == uid })
	if i < 0 {
		return false, err
	} else if kube.HasEnded(&pods[i]) {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(1)), Preconditions: metav1.NewUIDPreconditions(uid)}
	err = c.Own().Pods(pods[i].Namespace).Delete(ctx, pods[i].Name, options)
	return err == nil, err
}

// Annotate changes the annotations of this node's Node.
func (c *Connection) Annotate(ctx context.Context, changes kube.Annotations) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	return c.Own().Annotate(ctx, c.NodeName(), changes)
}
