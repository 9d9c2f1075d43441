//go:build linux

package local

import (
	"context"
	"errors"

	"monok8s.io/monok8s/kubeadm/etcd"
)

// EtcdStatus returns what each of etcd's members says about its database.
func (n Node) EtcdStatus(ctx context.Context) ([]etcd.Usage, error) {
	m, err := n.controlPlane(ctx)
	if err != nil {
		return nil, err
	}
	return m.cluster.Etcd().Usage(ctx)
}

// DefragmentEtcd gives back all unused space, one member at a time, and returns the status after that.
func (n Node) DefragmentEtcd(ctx context.Context) ([]etcd.Usage, error) {
	m, err := n.controlPlane(ctx)
	if err != nil {
		return nil, err
	}
	if m.UpgradeUnderWay() {
		return nil, errors.New("an upgrade is under way; wait for its end")
	}
	return m.cluster.Etcd().Reclaim(ctx)
}
