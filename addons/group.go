//go:build linux

package addons

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/tasks"
)

// group is the tasks of one service, which stop together. Only that service's step uses it.
type group struct{ names []string }

func (g *group) stop(h *host.Host) {
	for _, name := range slices.Backward(g.names) {
		h.Tasks.Stop(name)
	}
	g.names = nil
}

// own makes a task or a fault end with the group, and returns its name.
func (g *group) own(name string) string {
	g.names = append(g.names, name)
	return name
}

func (g *group) inform(h *host.Host, what string, informers ...cache.SharedIndexInformer) {
	for i, informer := range informers {
		kubeapi.RunInformer(h.Tasks, g.own(fmt.Sprintf("watching %s (%d)", what, i+1)), informer)
	}
}

// loop is work that follows informers.
type loop struct {
	name  string
	run   func(context.Context) error
	every time.Duration
	// optional is set if it is no problem that the informers never sync.
	optional bool
}

// follow runs work once the informers have synced, and then whenever their objects change.
func (g *group) follow(h *host.Host, l loop, informers ...cache.SharedIndexInformer) error {
	changed, err := kube.Changes(informers...)
	if err != nil {
		return err
	}
	cluster := h.Cluster(h.Spec())
	h.Tasks.StartLoop(tasks.Loop{
		Name: g.own(l.name), StartNow: true, Wake: changed, Every: l.every, MinPause: 100 * time.Millisecond,
		Grace: cluster.Timeout(30 * time.Second), Downtime: h.Updater().HandingOver,
		Run: func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, cluster.Timeout(2*host.CallTimeout))
			defer cancel()
			err := retry.Backoff{First: 20 * time.Millisecond, Max: time.Second}.Do(ctx, func() error {
				if !kube.HaveSynced(informers...) {
					return errors.New("the node can't list the objects that it needs; see `ctl logs agent`")
				}
				return nil
			})
			if err == nil {
				return l.run(ctx)
			} else if l.optional {
				return nil
			}
			return err
		},
	})
	return nil
}
