//go:build linux

// Package adopt is a node's side of an adoption. A node whose config says so announces itself and waits. Once its
// owner has given it a config, the next agent only answers that owner, until the owner has the kubeconfig.
package adopt

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/adoption"
	"monok8s.io/monok8s/internal/adoption/discovery"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/jsonfile"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/netcfg/allow"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/local"
	"monok8s.io/monok8s/status"
)

const taskServe, taskAnnounce = "serving `ctl adopt`", "announcing the node"

const multicastDNSPort = 5353

// Adoption owns the record of an adoption, its port and its announcement.
type Adoption struct {
	Host  *host.Host
	Local local.Node
	// Serve replaces a task's server. With an empty address it only stops that one.
	Serve    func(ctx context.Context, task, address string, handler http.Handler, secure *tls.Config) error
	Announce func(ctx context.Context, name string, waiting *discovery.Description) error
	// Unfinished names a boot step that must be done before the node has its cluster, or returns nil.
	Unfinished func() error
	NodeName   func() string
	// Rerun runs the step again, and then the firewall's.
	Rerun func()

	recording sync.Mutex // guards the record's file
	underWay  atomic.Bool
	server    atomic.Pointer[adoption.Server]
}

// UnderWay reports whether the step has anything to do. Once it has been true, it stays so for this agent.
func (a *Adoption) UnderWay() bool {
	if a.Host.Waits() || a.Host.Exists(paths.Adoption) {
		a.underWay.Store(true)
	}
	return a.underWay.Load()
}

// Start is the step that opens the adoption's port if one is under way, and otherwise closes it.
func (a *Adoption) Start(ctx context.Context) error {
	if a.Host.Boot.DataError != "" {
		return errors.New("the node can't be adopted, because it has no data partition to keep a config on")
	}
	r, err := a.settleRecord()
	if err != nil {
		return err
	}
	if r == nil {
		a.server.Store(nil)
		a.Host.Tasks.Stop(taskAnnounce)
		return a.Serve(ctx, taskServe, "", nil, nil)
	}
	server := &adoption.Server{Name: r.Name, Code: r.Code, Node: a}
	for _, text := range r.OwnerKeys {
		key, err := image.ParsePublicKey(text)
		if err != nil {
			return fmt.Errorf("spec.ownerKeys: %w", err)
		}
		server.Owners = append(server.Owners, key)
	}
	secure, err := adoption.ServerTLS()
	if err != nil {
		return err
	}
	if err := a.Serve(ctx, taskServe, fmt.Sprint(":", adoption.Port), server, secure); err != nil {
		return err
	}
	a.server.Store(server)
	a.Host.Tasks.Start(taskAnnounce, func(ctx context.Context) error { return a.Announce(ctx, r.Name, a.describe()) })
	if a.Host.Waits() {
		a.Host.SaySecret("This node waits for its config. On your workstation, run:\n  %s", a.Status().Command())
	}
	return nil
}

// settleRecord makes the record agree with the config in force. It returns nil if no adoption is under way.
func (a *Adoption) settleRecord() (*record, error) {
	a.recording.Lock()
	defer a.recording.Unlock()
	path := a.Host.Path(paths.Adoption)
	r, err := readRecord(path)
	if jsonfile.Unreadable(err) {
		a.Host.Detail("The node's code is no longer valid, because %s", err)
	} else if err != nil {
		return nil, err
	}
	switch {
	case a.Host.Waits():
		if r == nil {
			r = &record{Format: recordFormat, Name: adoption.NewName(), Code: adoption.NewCode()}
		}
		r.OwnerKeys, r.Claimed = a.Host.Spec().OwnerKeys, false
		return r, r.write(path)
	case r != nil && r.Claimed:
		return r, nil
	case !a.Host.Exists(paths.Adoption):
		return nil, nil
	}
	return nil, durable.RemoveAll(path)
}

// describe returns nil for a node that has its config, which must not be listed.
func (a *Adoption) describe() *discovery.Description {
	if !a.Host.Waits() {
		return nil
	}
	description := &discovery.Description{
		Board: a.Host.Release.Board, Version: a.Host.Release.Version.String(), Needs: "code",
	}
	if len(a.Host.Spec().OwnerKeys) > 0 {
		description.Needs = "key or code"
	}
	return description
}

// Configure stores an owner's config. The config's loader then starts a new agent.
func (a *Adoption) Configure(ctx context.Context, files []config.File) (warnings []string, err error) {
	if !a.Host.Waits() && len(files) == 0 {
		return nil, nil // The owner has only come back for the kubeconfig.
	}
	a.recording.Lock()
	defer a.recording.Unlock()
	path := a.Host.Path(paths.Adoption)
	r, err := readRecord(path)
	if r == nil {
		return nil, errors.Join(errors.New("its adoption is over"), err)
	}
	// The record goes first. After a power cut in between, the node still waits.
	change, err := a.Local.AdoptConfig(ctx, files, func() error {
		r.Claimed = true
		return r.write(path)
	})
	if err != nil {
		slog.Warn("the owner's config was refused", "cause", err)
		return nil, err
	}
	a.Host.Say("The node's owner has given it a config")
	return change.Warnings, nil
}

// Progress returns how far the node is with the config that is stored.
func (a *Adoption) Progress() adoption.Progress {
	stored, err := a.Host.ReadConfig()
	if err != nil || a.Host.Waits() || len(config.Differences(a.Host.Config(), stored)) > 0 {
		return adoption.Progress{Pending: "the node is putting its config in force"}
	}
	if err := a.Unfinished(); err != nil {
		return adoption.Progress{Pending: err.Error()}
	}
	progress := adoption.Progress{Node: a.NodeName()}
	if a.Host.Release.Kubernetes == nil || a.Host.IsWorker() {
		return progress
	}
	kubeconfig, err := a.Local.Kubeconfig()
	if err == nil {
		progress.Admin, err = adoption.AdminOf(a.Host.Spec().ClusterName, kubeconfig)
	}
	if err != nil {
		return adoption.Progress{Pending: "reading the kubeconfig: " + err.Error()}
	}
	return progress
}

// Finish erases the code, and has the port closed.
func (a *Adoption) Finish() error {
	if a.Host.Waits() {
		return errors.New("it has no config yet")
	}
	a.recording.Lock()
	defer a.recording.Unlock()
	if err := durable.RemoveAll(a.Host.Path(paths.Adoption)); err != nil {
		return err
	}
	a.Host.Say("The adoption is complete")
	a.Rerun()
	return nil
}

// FirewallRules lets the owner in while an adoption is under way.
func (a *Adoption) FirewallRules() []allow.Rule {
	if a.server.Load() == nil {
		return nil
	}
	return []allow.Rule{allow.TCP(adoption.Port), {Protocol: "udp", First: multicastDNSPort, Last: multicastDNSPort}}
}

// Status returns nil unless an adoption is under way.
func (a *Adoption) Status() *status.Adoption {
	server := a.server.Load()
	if server == nil {
		return nil
	}
	return &status.Adoption{
		Waiting: a.Host.Waits(), Name: server.Name, Code: string(server.Code), Refusals: server.Refusals(),
	}
}
