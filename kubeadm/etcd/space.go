package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/status"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/kubeadm/state"
)

const (
	// defaultQuota is etcd's, for a member that doesn't report its own.
	defaultQuota = 2 << 30
	// NearQuotaPercent is how much of its quota a database may take before the node acts.
	NearQuotaPercent = 70
	// WritablePercent is how much it may take for its alarm to be cleared. Above that, the alarm would soon return.
	WritablePercent = 90
	// rewriteTimeout bounds a compaction or a defragmentation, of a full database on slow flash.
	rewriteTimeout = 15 * time.Minute
)

// Usage is what one member says about its database.
type Usage struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Leader  bool   `json:"leader"`
	Learner bool   `json:"learner,omitempty"`
	Version string `json:"version,omitempty"`
	// Size is what counts against Quota. InUse is the part of it that a defragmentation would keep.
	Size  int64 `json:"sizeBytes"`
	InUse int64 `json:"inUseBytes"`
	Quota int64 `json:"quotaBytes"`
	// Alarms are those of the whole cluster: NOSPACE or CORRUPT.
	Alarms   []string `json:"alarms"`
	Revision int64    `json:"revision"`
	// Error is why the member didn't answer.
	Error string `json:"error,omitempty"`
}

// Full reports whether etcd refuses writes, because a member has reached its quota.
func (u Usage) Full() bool { return slices.Contains(u.Alarms, etcdserverpb.AlarmType_NOSPACE.String()) }

// Corrupt reports whether etcd has found that its members' data differs.
func (u Usage) Corrupt() bool {
	return slices.Contains(u.Alarms, etcdserverpb.AlarmType_CORRUPT.String())
}

func (u Usage) silent() bool { return u.Error != "" && !u.Learner }

// NearQuota reports whether the database is large enough for the node to act.
func (u Usage) NearQuota() bool { return u.Error == "" && 100*u.Size >= NearQuotaPercent*u.Quota }

// Crowded reports whether it would still be that large after a defragmentation.
func (u Usage) Crowded() bool { return u.Error == "" && 100*u.InUse >= NearQuotaPercent*u.Quota }

// isFullAlarm reports whether one of a status's errors is the NOSPACE alarm. A full member still reads and votes.
func isFullAlarm(statusError string) bool {
	return strings.Contains(statusError, etcdserverpb.AlarmType_NOSPACE.String())
}

func (u *Usage) fill(reply *etcdserverpb.StatusResponse, err error) {
	u.Alarms = []string{}
	if err != nil {
		u.Error = err.Error()
		return
	}
	u.Leader, u.Learner, u.Version = reply.Leader == reply.Header.MemberId, reply.IsLearner, reply.Version
	u.Size, u.InUse, u.Quota, u.Revision = reply.DbSize, reply.DbSizeInUse, reply.DbSizeQuota, reply.Header.Revision
	if u.Quota <= 0 {
		u.Quota = defaultQuota
	}
	for _, alarm := range []etcdserverpb.AlarmType{etcdserverpb.AlarmType_NOSPACE, etcdserverpb.AlarmType_CORRUPT} {
		if slices.ContainsFunc(reply.Errors, func(e string) bool { return strings.Contains(e, alarm.String()) }) {
			u.Alarms = append(u.Alarms, alarm.String())
		}
	}
}

// OwnUsage returns this member's usage.
func (m Member) OwnUsage(ctx context.Context) (Usage, error) {
	usage := Usage{Name: m.Name, Address: m.Address}
	reply, err := m.statusAt(ctx, loopback)
	usage.fill(reply, err)
	return usage, err
}

// Usage returns each member's usage, sorted by name. It needs no quorum.
func (m Member) Usage(ctx context.Context) ([]Usage, error) {
	peers, _, err := m.list(ctx, []string{loopback}, localView)
	all := make([]Usage, len(peers))
	var calls sync.WaitGroup
	for i, p := range peers {
		all[i] = Usage{Name: p.Name, Address: p.Address, Learner: p.Learner}
		calls.Go(func() { all[i].fill(m.statusAt(ctx, p.Address)) })
	}
	calls.Wait()
	return all, err
}

// rewrite makes a call that may take minutes.
func (m Member) rewrite(ctx context.Context, host string, call func(context.Context, Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, rewriteTimeout)
	defer cancel()
	if err := m.connect(ctx, host, func(conn Conn) error { return call(ctx, conn) }); err != nil {
		return errors.New(status.Convert(err).Message())
	}
	return nil
}

// Compact drops the history before the current revision. The API server does that too, but not while etcd is full.
func (m Member) Compact(ctx context.Context) error {
	own, err := m.OwnUsage(ctx)
	if err == nil {
		err = m.rewrite(ctx, loopback, func(ctx context.Context, conn Conn) error {
			request := &etcdserverpb.CompactionRequest{Revision: own.Revision, Physical: true}
			_, err := etcdserverpb.NewKVClient(conn).Compact(ctx, request)
			return err
		})
	}
	if err != nil && !strings.Contains(err.Error(), "has been compacted") {
		return fmt.Errorf("compacting etcd: %w", err)
	}
	return nil
}

// Defragment rewrites the databases of some members, so that they give back their unused space. A member serves no
// client meanwhile, so it takes one at a time, and the leader last. It skips learners and members that are down, and
// asks mayGoOn before each of the others.
func (m Member) Defragment(ctx context.Context, members []Usage, mayGoOn func(context.Context) error) error {
	for _, isLeader := range []bool{false, true} {
		for _, u := range members {
			if u.Leader != isLeader || u.Learner || u.Error != "" {
				continue
			}
			if err := mayGoOn(ctx); err != nil {
				return err
			}
			if err := m.defragment(ctx, u); err != nil {
				return fmt.Errorf("defragmenting %s: %w", u.Name, err)
			}
		}
	}
	return nil
}

func (m Member) defragment(ctx context.Context, u Usage) error {
	if free := durable.Room(m.Root.Path(state.EtcdDir)); u.Address == m.Address && free < u.InUse {
		return fmt.Errorf("the data partition has %s free, and the new database needs %s",
			text.Bytes(free), text.Bytes(u.InUse))
	}
	return m.rewrite(ctx, u.Address, func(ctx context.Context, conn Conn) error {
		_, err := etcdserverpb.NewMaintenanceClient(conn).Defragment(ctx, &etcdserverpb.DefragmentRequest{})
		return err
	})
}

// AllowWrites clears the NOSPACE alarms, if each member that answers has room again. It returns the members' usage
// after that. A member that is down raises its alarm again when it returns, if it must.
func (m Member) AllowWrites(ctx context.Context) ([]Usage, error) {
	members, err := m.Usage(ctx)
	tooLarge := func(u Usage) bool { return 100*u.Size > WritablePercent*u.Quota }
	if err != nil || !slices.ContainsFunc(members, Usage.Full) || slices.ContainsFunc(members, tooLarge) {
		return members, err
	}
	err = m.call(ctx, loopback, func(ctx context.Context, conn Conn) error {
		maintenance := etcdserverpb.NewMaintenanceClient(conn)
		raised, err := maintenance.Alarm(ctx, &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_GET})
		for _, alarm := range raised.GetAlarms() {
			if err == nil && alarm.Alarm == etcdserverpb.AlarmType_NOSPACE {
				_, err = maintenance.Alarm(ctx, &etcdserverpb.AlarmRequest{
					Action: etcdserverpb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm,
				})
			}
		}
		return err
	})
	if err != nil {
		return members, fmt.Errorf("clearing etcd's alarm: %w", err)
	}
	return m.Usage(ctx)
}
