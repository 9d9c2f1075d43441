//go:build linux

package controlplane

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/encryption"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/tasks"
)

// Encryption takes the node's part in a change of the key for Secrets.
type Encryption struct {
	Host    *host.Host
	Cluster func() kubeadm.Cluster
	API     *kubeapi.Connection
	Lock    Lock
	// AddFlags has Settings look for a change again.
	AddFlags func()
}

// Follow is the step that starts the task. It doesn't wait for a ready API server, which may lack a key for that.
func (e *Encryption) Follow(context.Context) error {
	loop := tasks.Loop{
		Name: "changing the key for Secrets", Every: 10 * time.Minute, Retry: retry.Every(5 * time.Second),
		Grace: e.Cluster().Timeout(10 * time.Minute),
	}
	return kubeapi.FollowRecord(e.Host, e.API.Admin(), encryption.InCluster, loop, e.sync)
}

func (e *Encryption) sync(ctx context.Context, r encryption.Record) error {
	ctx, cancel := context.WithTimeout(ctx, e.Cluster().Timeout(30*time.Minute))
	defer cancel()
	admin, own := e.API.Admin(), encryption.Own(e.Host.State())
	// edit leaves a record that has changed meanwhile, because that wakes the task anyway.
	seen := r
	edit := func(change func(*encryption.Record)) error {
		return encryption.InCluster.Edit(ctx, admin, func(live *encryption.Record) error {
			if slices.Equal(live.Keys, seen.Keys) && live.Write == seen.Write {
				change(live)
			}
			return nil
		})
	}
	r.Adopt(own)
	if !slices.Equal(r.Keys, seen.Keys) || r.Write != seen.Write {
		return edit(func(live *encryption.Record) { live.Adopt(own) })
	}
	if r.Latest() == "" {
		return nil
	}
	file, err := e.writeKeys(ctx, r, own)
	if err != nil || r.IsSettled() {
		return err
	}
	if flag := e.Host.State().APIServerFlag(state.EncryptionFlag); flag != "" && flag != state.EncryptionConfig {
		return errors.New("spec.kubeadmPatch has an encryption config of its own, which monok8s doesn't change")
	}
	planes, err := encryption.ControlPlanes(ctx, admin)
	if err != nil {
		return err
	}
	if loaded, err := encryption.IsLoaded(ctx, admin, file); err != nil || !loaded {
		return cmp.Or(err, errors.New("the API server has not loaded the key "+r.Latest()))
	}
	if r.Write == r.Latest() && len(r.Waiting(planes)) == 0 {
		if err := encryption.Rewrite(ctx, admin); err != nil {
			return err
		}
		e.Host.Say("All Secrets are encrypted with the key %s", r.Write)
		return edit(func(live *encryption.Record) { live.Rewritten, live.Loaded = r.Write, nil })
	}
	err = edit(func(live *encryption.Record) { live.MarkLoaded(e.API.NodeName(), planes) })
	return cmp.Or(err, errors.New(r.Describe(planes)))
}

func (e *Encryption) writeKeys(ctx context.Context, r, own encryption.Record) (file []byte, err error) {
	cluster := e.Cluster()
	if len(own.Keys) == len(r.Keys) && own.Write == r.Write {
		return cluster.UseKeys(r)
	}
	isFirst := !e.Host.Exists(state.EncryptionConfig)
	if isFirst && e.Host.UpgradeUnderWay() { // The release that the node may fall back on could be one without encryption.
		return nil, errors.New("it waits for the end of the upgrade")
	}
	if file, err = cluster.UseKeys(r); err != nil {
		return nil, err
	}
	if cluster.LacksProtection() {
		defer e.AddFlags()
	}
	return file, e.Lock.Do(ctx, cluster.Repair().SaveGoodFiles)
}
