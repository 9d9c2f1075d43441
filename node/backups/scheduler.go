//go:build linux

package backups

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/backup/schedule"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

const taskSend = "sending backups"

// Scheduler sends the backups that the config asks for.
type Scheduler struct {
	Host    *host.Host
	Cluster func() kubeadm.Cluster
	API     *kubeapi.Connection
	Nodes   *kubeapi.Nodes
	Exec    ExecFunc

	// tried is the settings of this agent's last attempt. Only the task uses it.
	tried *v1alpha1.BackupSpec
}

// Start is the step that starts the task.
func (s *Scheduler) Start(context.Context) error {
	const every = 10 * time.Second
	s.Host.Tasks.StartLoop(tasks.Loop{
		Name: taskSend, Run: s.sendIfDue, StartNow: true, Every: every, Retry: retry.Every(every),
	})
	return nil
}

// CleanUp finishes what a process that has died, or a power cut, has left of a backup or a restore.
func CleanUp(ctx context.Context, info host.Info) error {
	return errors.Join(resumePods(ctx, info), finishErasing(info))
}

// resumePods lets the pods go on that a backup has paused, if that backup's process has died.
func resumePods(ctx context.Context, info host.Info) error {
	if !info.Exists(paths.PausedProcesses) {
		return nil
	}
	held, err := takeLock(ctx, info)
	if errors.Is(err, ErrBusy) {
		return nil
	} else if err != nil {
		return err
	}
	defer held.Close()
	return pauser(info).Resume()
}

func scheduleOf(spec v1alpha1.BackupSpec) schedule.Schedule {
	s, err := schedule.Parse(spec.Schedule)
	if err != nil { // There is none, or another release has stored one that this one can't read.
		s, _ = schedule.Parse(schedule.Default)
	}
	return s
}

func (s *Scheduler) sendIfDue(ctx context.Context) error {
	h := s.Host
	inForce := h.Config()
	spec := inForce.Spec.Backup
	if err := resumePods(ctx, h.Info); err != nil || spec.Destination == "" {
		return err
	}
	r := readRecord(h.Info, spec)
	corrected := r.Failures > 0 && !reflect.DeepEqual(s.tried, &spec)
	if (corrected || r.isDue(scheduleOf(spec), time.Now())) && !h.UpgradeUnderWay() && !h.Exists(paths.RestoreOrder) &&
		h.TriedConfig() == nil {
		s.tried = &spec
		_, err := Job{
			Info: h.Info, Config: inForce, Cluster: s.Cluster(), Client: cmp.Or(s.API.Admin(), s.API.Own()), Exec: s.Exec,
			WithEtcd: !h.IsWorker() && !s.anotherSavesEtcd(ctx, spec),
		}.Run(ctx)
		next := readRecord(h.Info, spec)
		if err != nil && next.Tried.Equal(r.Tried) && !errors.Is(err, ErrBusy) {
			// Not even the record could be written, so nothing else would keep the next attempt from starting at once.
			h.Tasks.Report(taskSend, err)
			return cmp.Or(retry.Sleep(ctx, retryAfter.Max/4), err)
		}
		r = next
	}
	if r.Failure == "" {
		return nil
	}
	return status.Fault{
		Area: status.AreaBackup, Warning: !statusOf(r, spec).IsOverdue(time.Now()),
		Detail: "the last backup has failed: " + strings.ReplaceAll(r.Failure, "\n", "; "),
		Advice: "the node tries again by itself, and `ctl backup create` does at once",
	}
}

// anotherSavesEtcd reports whether a control plane that is up, and whose name comes first, has the same destination.
func (s *Scheduler) anotherSavesEtcd(ctx context.Context, spec v1alpha1.BackupSpec) bool {
	ctx, cancel := context.WithTimeout(ctx, s.Cluster().Timeout(host.CallTimeout))
	defer cancel()
	mirrors, err := s.API.Admin().Configs("").List(ctx, metav1.ListOptions{})
	return err == nil && slices.ContainsFunc(s.Nodes.All(), func(node *corev1.Node) bool {
		return kube.IsControlPlane(node) && !kube.IsDown(node) && node.Name < s.API.NodeName() &&
			slices.ContainsFunc(mirrors.Items, func(m v1alpha1.MonoKSConfig) bool {
				return m.Name == node.Name && m.Spec.Backup.Destination == spec.Destination
			})
	})
}

func statusOf(r record, spec v1alpha1.BackupSpec) *status.Backup {
	return &status.Backup{
		Destination: spec.Destination, LastGood: r.Good, ID: string(r.GoodID),
		Interval: scheduleOf(spec).Interval(cmp.Or(r.Good, time.Now())),
	}
}

// Status returns nil if no backups leave the node.
func (s *Scheduler) Status() *status.Backup {
	spec := s.Host.Spec().Backup
	if spec.Destination == "" {
		return nil
	}
	return statusOf(readRecord(s.Host.Info, spec), spec)
}
