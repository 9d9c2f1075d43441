//go:build linux

// Package access owns the node's copy of the cluster's users. A control plane also keeps their bindings.
package access

import (
	"cmp"
	"context"
	"crypto/x509/pkix"
	"errors"
	"reflect"
	"sync/atomic"
	"time"

	"monok8s.io/monok8s/internal/jsonfile"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/users"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

// expiryWarning is how long before the last admin's credential expires the node says so.
const expiryWarning = 30 * 24 * time.Hour

// Users follows the cluster's list.
type Users struct {
	Host *host.Host
	API  *kubeapi.Connection

	// latest is ahead of the file while that can't be written.
	latest atomic.Pointer[users.List]
}

// RoleOf is users.List.RoleOf for what the node has last heard. It needs no API server.
func (u *Users) RoleOf(subject pkix.Name) (users.Role, error) {
	if latest := u.latest.Load(); latest != nil {
		return latest.RoleOf(subject)
	}
	saved, damage := users.Read(u.Host.Path(paths.Users))
	role, err := saved.RoleOf(subject)
	if err != nil {
		return "", cmp.Or(damage, err)
	}
	return role, nil
}

// Follow is the step that starts the task.
func (u *Users) Follow(context.Context) error {
	every := u.API.Cluster().Timeout(2 * time.Minute)
	loop := tasks.Loop{
		Name: "following the cluster's users", Every: every, Grace: every / 4,
		Retry: retry.Backoff{First: time.Second, Max: 10 * time.Second},
	}
	return kubeapi.FollowRecord(u.Host, cmp.Or(u.API.Admin(), u.API.Own()), users.InCluster, loop, u.sync)
}

func (u *Users) sync(ctx context.Context, live users.List) error {
	file := u.Host.Path(paths.Users)
	saved, damage := users.Read(file)
	if damage != nil {
		saved = users.List{}
	}
	merged := live.Merge(saved).Merge(*cmp.Or(u.latest.Load(), new(users.List)))
	u.latest.Store(&merged)
	var err error
	if damage != nil || !merged.IsEmpty() && !reflect.DeepEqual(merged, saved) {
		err = jsonfile.Write(file, merged, 0o644)
	}
	if merged.IsEmpty() || u.Host.IsWorker() {
		return err
	}
	u.Host.Tasks.Report("the admins' credentials", lockout(merged))
	ctx, cancel := context.WithTimeout(ctx, 5*host.CallTimeout)
	defer cancel()
	return errors.Join(err, merged.Bind(ctx, u.API.Admin()), users.InCluster.Edit(ctx, u.API.Admin(), func(l *users.List) error {
		*l = l.Merge(merged)
		return nil
	}))
}

func lockout(l users.List) error {
	last := l.LastAdminExpires()
	if !l.Retired || time.Until(last) > expiryWarning {
		return nil
	}
	return status.Fault{
		Area: status.AreaCertificates, Warning: true,
		Detail: "no admin has a credential that lasts beyond " + last.Format(time.DateOnly),
		Advice: "run `ctl user add NAME --role admin`; if all have expired, `ctl create kubeconfig --recovery` lets you in",
	}
}
