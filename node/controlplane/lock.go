//go:build linux

// Package controlplane runs the node's Kubernetes: it forms or joins a cluster, runs the kubelet, repairs files, renews
// certificates, takes backups, and hands the control plane over to a new release. A worker uses the parts that apply.
//
// The components here decide when each thing is done, and report how it went. Package kubeadm does the work.
package controlplane

import "context"

// Lock is held while the control plane's files, images or backups are changed.
type Lock chan struct{}

// NewLock returns a Lock that nobody holds.
func NewLock() Lock { return make(Lock, 1) }

// Do runs change under the lock. It gives up waiting when ctx ends.
func (l Lock) Do(ctx context.Context, change func() error) error {
	select {
	case l <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-l }()
	return change()
}

// DoIfFree runs change under the lock, unless someone holds that. The caller must then try again later.
func (l Lock) DoIfFree(change func() error) error {
	select {
	case l <- struct{}{}:
	default:
		return nil
	}
	defer func() { <-l }()
	return change()
}
