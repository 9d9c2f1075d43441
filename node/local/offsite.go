//go:build linux

package local

import (
	"context"
	"errors"
	"io/fs"

	"monok8s.io/monok8s/backup/destination"
	"monok8s.io/monok8s/backup/repository"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/outbound"
	"monok8s.io/monok8s/node/backups"
	"monok8s.io/monok8s/node/host"
)

// Backups are the commands for the backups that leave a node.
type Backups struct{ node Node }

// Backups returns the commands for backups.
func (n Node) Backups() Backups { return Backups{n} }

func (b Backups) job(ctx context.Context) (backups.Job, error) {
	m, err := b.node.member(ctx)
	if err != nil {
		return backups.Job{}, err
	}
	outbound.Configure(host.OutboundSettings(m.config.Spec))
	job := backups.Job{Info: m.Info, Config: m.config, Cluster: m.cluster, WithEtcd: !m.cluster.IsWorker()}
	connect := m.cluster.API().Admin
	if m.cluster.IsWorker() {
		connect = m.cluster.API().Kubelet
	}
	if job.Client, err = connect(); err != nil {
		return job, err
	}
	runtime, err := b.node.ConnectRuntime(m.cluster.Spec.ContainerRuntimeEndpoint, m.cluster.Spec.NodeName)
	if err == nil {
		job.Exec = runtime.Exec
	}
	return job, err
}

// Send sends a backup to the config's destination, as backups.Job.Run does.
func (b Backups) Send(ctx context.Context) (*repository.Summary, error) {
	job, err := b.job(ctx)
	if err != nil {
		return nil, err
	}
	return job.Run(ctx)
}

// RestoreVolume replaces the content of one of this node's volumes.
func (b Backups) RestoreVolume(ctx context.Context, from *repository.Backup, source repository.Source) error {
	job, err := b.job(ctx)
	if err != nil {
		return err
	}
	return job.ReplaceVolume(ctx, from, source)
}

// CancelRestore gives up the restore that an install has ordered.
func (b Backups) CancelRestore() error {
	info, err := b.node.running()
	if err != nil {
		return err
	}
	if err = backups.EraseOrder(info); errors.Is(err, fs.ErrNotExist) {
		return errors.New("this node is restoring nothing")
	}
	return err
}

// Destination returns the config's destination, and the series or else the name under which this node writes there.
func (b Backups) Destination() (_ destination.Settings, series string, err error) {
	inForce, err := b.node.Config()
	if err == nil && inForce.Spec.Backup.Destination == "" {
		err = errors.New("the config has no spec.backup.destination")
	}
	if err != nil {
		return destination.Settings{}, "", err
	}
	outbound.Configure(host.OutboundSettings(inForce.Spec))
	info, err := b.node.info()
	series = backups.OwnSeries(info, inForce.Spec.Backup)
	if formed, _ := info.State().Journal().Identity(); series == "" && formed != nil { // Without either, the latest counts.
		series = formed.NodeName
	}
	return backups.Destination(info, config.DestinationOf(inForce.Spec.Backup)), series, err
}
