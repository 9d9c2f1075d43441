//go:build linux

package controlplane

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

const taskEtcdSpace, taskEtcdUpkeep = "etcd's size", "maintaining etcd"

// EtcdSpace keeps etcd below its quota, and says so when it can't.
type EtcdSpace struct {
	Host    *host.Host
	Cluster func() kubeadm.Cluster
	Lock    Lock

	maintenance etcd.Maintenance
	own         atomic.Pointer[etcd.Usage]
}

// Maintain is the step that starts the work. It must not wait for the API server, which may not start on a full etcd.
func (s *EtcdSpace) Maintain(context.Context) error {
	every := s.Cluster().Timeout(15 * time.Second)
	s.Host.Tasks.StartLoop(tasks.Loop{
		Name: taskEtcdUpkeep, Run: s.check, Every: every, Retry: retry.Every(every), Grace: 2 * every,
		Downtime: s.Host.Updater().HandingOver,
	})
	return nil
}

func (s *EtcdSpace) check(ctx context.Context) error {
	member := s.Cluster().Etcd()
	own := s.look(ctx, member)
	if !own.Leader || s.Host.UpgradeUnderWay() && !own.Full() {
		return nil
	}
	// A backup would keep the defragmentation waiting, and with it every client.
	return s.Lock.Do(ctx, func() error {
		before, after, err := s.maintenance.Run(ctx, member)
		if after != nil {
			_ = s.Host.Act(status.EtcdDefragmented, "etcd", "%s", describeShrinking(before, after)) // Act reports that.
		}
		if after != nil || own.Full() {
			s.look(ctx, member)
		}
		return err
	})
}

// look reads the member's usage, and reports its fault. Other work reports a member that doesn't answer.
func (s *EtcdSpace) look(ctx context.Context, member etcd.Member) etcd.Usage {
	own, err := member.OwnUsage(ctx)
	if err != nil {
		s.own.Store(nil)
	} else {
		s.own.Store(&own)
	}
	s.Host.Tasks.Report(taskEtcdSpace, FaultOf(own))
	return own
}

// Status returns the member's part of the node's report. It is nil while the member doesn't answer.
func (s *EtcdSpace) Status() *status.Etcd {
	if own := s.own.Load(); own != nil {
		return &status.Etcd{Size: own.Size, InUse: own.InUse, Quota: own.Quota}
	}
	return nil
}

// FaultOf returns what is wrong with a member's database, or nil.
func FaultOf(u etcd.Usage) error {
	const cleanUp = "delete objects that you don't need, such as old Events, Secrets and ConfigMaps"
	holds := fmt.Sprintf("holds %s of its quota of %s", text.Bytes(u.InUse), text.Bytes(u.Quota))
	switch {
	case u.Corrupt():
		return status.Fault{
			Area: status.AreaEtcd, Detail: "etcd has found a member's data damaged, and serves nothing",
			Advice: "etcd's log in `ctl support` names the member; reinstall that node, or restore a backup",
		}
	case u.Full():
		return status.Fault{
			Area: status.AreaEtcd, Detail: "etcd is full and refuses writes: it " + holds,
			Advice: fmt.Sprintf("%s; below %d%% the node reclaims the space and allows writes again",
				cleanUp, etcd.WritablePercent),
		}
	case u.Crowded():
		return status.Fault{Area: status.AreaEtcd, Warning: true, Detail: "etcd " + holds, Advice: cleanUp}
	}
	return nil
}

func describeShrinking(before, after []etcd.Usage) string {
	largest := func(members []etcd.Usage) (size text.Bytes) {
		for _, u := range members {
			size = max(size, text.Bytes(u.Size))
		}
		return size
	}
	message := fmt.Sprintf("etcd's largest database went from %s to %s", largest(before), largest(after))
	if slices.ContainsFunc(before, etcd.Usage.Full) && !slices.ContainsFunc(after, etcd.Usage.Full) {
		message += ", and etcd takes writes again"
	}
	return message
}
