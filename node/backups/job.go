//go:build linux

// Package backups sends a node's backups to its destination, and brings its volumes back from there.
package backups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/backup/destination"
	"monok8s.io/monok8s/backup/pause"
	"monok8s.io/monok8s/backup/repository"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/lock"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/node/host"
)

const (
	defaultRetention = 7
	defaultPause     = 20 // Kubernetes' default probes fail a container after 30 seconds.
	// spareRoom is left on the data partition, because a full disk stops etcd.
	spareRoom = 512 << 20
)

// Job is one backup. The agent runs it on its schedule, and `ctl backup create` at once.
type Job struct {
	Info    host.Info
	Config  *v1alpha1.MonoKSConfig
	Cluster kubeadm.Cluster
	// Client is the admin's on a control plane, and otherwise the kubelet's.
	Client *kube.Client
	Exec   ExecFunc
	// WithEtcd is for a control plane.
	WithEtcd bool
}

// ErrBusy means that another backup or restore is running on the node.
var ErrBusy = errors.New("another backup or restore is running on this node")

func takeLock(ctx context.Context, info host.Info) (io.Closer, error) {
	held, err := lock.Take(ctx, info.Path(paths.BackupLock), retry.Backoff{
		First: 100 * time.Millisecond, Max: time.Second, Attempts: 4,
	})
	if errors.Is(err, lock.ErrHeld) {
		return nil, ErrBusy
	}
	return held, err
}

// Destination returns the settings of a destination, with a folder's path as this process sees it.
func Destination(info host.Info, settings destination.Settings) destination.Settings {
	if settings.IsFolder() {
		settings.Place = info.Path(settings.Place)
	}
	return settings
}

// Run sends the backup, and records how that went. It returns a summary whenever the destination has a new backup,
// and an error too if that lacks something or the older ones could not be pruned.
func (j Job) Run(ctx context.Context) (*repository.Summary, error) {
	switch {
	case j.Config.Spec.Backup.Destination == "":
		return nil, errors.New("the config has no spec.backup.destination; " +
			"`ctl etcd snapshot` writes a backup of etcd to a file")
	case j.Info.Exists(paths.RestoreOrder):
		return nil, errors.New("the node is still restoring its volumes")
	}
	held, err := takeLock(ctx, j.Info)
	if err != nil {
		return nil, err
	}
	defer held.Close()
	defer debug.FreeOSMemory()
	r, started := readRecord(j.Info, j.Config.Spec.Backup), time.Now().UTC().Truncate(time.Second)
	summary, err := j.send(ctx, started)
	if ctx.Err() != nil {
		return summary, err
	}
	r.Tried, r.Failure = time.Now().UTC(), ""
	if err == nil {
		r.Failures = 0
	} else {
		r.Failures++
		r.Failure = text.Truncate(err.Error(), 2000)
	}
	if summary != nil {
		r.Series, r.Sent = summary.ID.Series(), started
		if summary.Lacks == 0 {
			r.Good, r.GoodID = started, summary.ID
		}
	}
	return summary, errors.Join(err, r.write(j.Info))
}

func (j Job) send(ctx context.Context, started time.Time) (*repository.Summary, error) {
	spec := j.Config.Spec.Backup
	store, err := destination.Open(Destination(j.Info, config.DestinationOf(spec)))
	if err != nil {
		return nil, err
	}
	found, err := j.look(ctx)
	if err != nil {
		return nil, fmt.Errorf("asking the API server what to save: %w", err)
	}
	w, err := repository.Begin(ctx, repository.Options{
		Store: store, Series: found.series, Recipients: spec.Recipients,
		Cache: j.Info.Path(paths.BackupCache), Spare: spareRoom,
		Retention: repository.Retention{Latest: int(cmp.Or(spec.Retention, defaultRetention)), Days: int(spec.RetentionDays)},
	})
	if err != nil {
		return nil, err
	}
	defer w.Close()
	var sources []repository.Source
	var lacks []error
	if j.WithEtcd {
		source := repository.Source{Kind: repository.Cluster, Name: string(repository.Cluster)}
		_, err := j.Cluster.Backups().WithTar(ctx, j.Config,
			func(fill func(io.Writer) error) error { return w.ScanStream(ctx, source, fill) })
		if err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	for _, g := range found.groups {
		if err := j.saveGroup(ctx, w, g); err != nil {
			return nil, err
		}
		for _, source := range g.sources {
			sources = append(sources, source.Source)
			if source.Error != "" {
				lacks = append(lacks, fmt.Errorf("it lacks %s: %s", source.Source, source.Error))
			}
		}
	}
	summary := repository.Summary{Node: j.Cluster.Spec.NodeName, Created: started, Cluster: found.clusterID}
	if summary, err = w.Commit(ctx, summary, j.Config, sources); err != nil {
		return nil, err
	}
	if err := w.Prune(ctx); err != nil {
		lacks = append(lacks, fmt.Errorf("it is stored, but the older ones could not be pruned: %w", err))
	}
	return &summary, errors.Join(lacks...)
}

// saveGroup reads the sources while their pods run, and then what has changed while the pods stand still. It returns
// only an error that ends the backup, and gives any other to the sources that it concerns.
func (j Job) saveGroup(ctx context.Context, w *repository.Writer, g *group) error {
	endsBackup := func(err error) bool {
		_, isSend := errors.AsType[repository.SendError](err)
		return isSend || err != nil && ctx.Err() != nil
	}
	scan := func(ctx context.Context, s *source) error {
		if s.Error != "" {
			return nil
		}
		err := w.Scan(ctx, s.Source, j.Info.Path(s.Path))
		if err != nil && !endsBackup(err) && ctx.Err() == nil {
			s.Error, err = err.Error(), nil
		}
		return err
	}
	scanAll := func(ctx context.Context, sources []*source) (err error) {
		for _, s := range sources {
			if err == nil {
				err = scan(ctx, s)
			}
		}
		return err
	}
	if err := scanAll(ctx, g.sources); err != nil {
		return err
	}
	hooked := slices.DeleteFunc(slices.Clone(g.sources), func(s *source) bool { return !s.hooked })
	paused := slices.DeleteFunc(slices.Clone(g.sources), func(s *source) bool { return s.hooked || s.Error != "" })
	var dirs []string
	for _, s := range paused {
		dirs = append(dirs, j.Info.Path(s.Path))
	}
	limit := time.Duration(cmp.Or(j.Config.Spec.Backup.MaxPauseSeconds, defaultPause)) * time.Second
	for _, part := range []struct {
		sources []*source
		still   func(work func(context.Context) error) error
	}{
		{hooked, func(work func(context.Context) error) error { return betweenHooks(ctx, j.Exec, g.hooks, work) }},
		{paused, func(work func(context.Context) error) error { return pauser(j.Info).During(ctx, dirs, limit, work) }},
	} {
		if len(part.sources) == 0 {
			continue
		}
		err := w.Hold(func() error {
			return part.still(func(ctx context.Context) error { return scanAll(ctx, part.sources) })
		})
		if endsBackup(err) {
			return err
		} else if errors.Is(err, pause.ErrTooLong) {
			err = fmt.Errorf("its changed files take over %s to read; raise spec.backup.maxPauseSeconds, "+
				"or give its pod backup hooks", limit)
		}
		for _, s := range part.sources {
			if err != nil {
				s.Error = cmp.Or(s.Error, err.Error())
			}
		}
	}
	return nil
}

func pauser(info host.Info) pause.Pauser {
	return pause.Pauser{Record: info.Path(paths.PausedProcesses)}
}
