//go:build linux

package addons

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"monok8s.io/monok8s/addons/policy"
	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/status"
)

// ServeFunc serves HTTP as a task, in place of the task's last server. secure may be nil.
type ServeFunc func(ctx context.Context, task, address string, handler http.Handler, secure *tls.Config) error

// NetworkPolicy owns the rules for this node's pods.
type NetworkPolicy struct {
	Host      *host.Host
	Agreement *Agreement
	Kernel    Kernel
	Serve     ServeFunc

	running group
}

func (n *NetworkPolicy) isOn() bool {
	return n.Agreement.Settings().NetworkPolicy && n.Host.Spec().CNIPlugin != v1alpha1.CNINone
}

// Plugin returns the CNI plugin that the pod network needs for it, or "".
func (n *NetworkPolicy) Plugin() string {
	if n.isOn() {
		return policy.PluginName
	}
	return ""
}

// Start is the step that starts enforcing the policies, or removes the rules.
func (n *NetworkPolicy) Start(ctx context.Context) error {
	const task = "enforcing NetworkPolicy"
	h := n.Host
	if n.isOn() && slices.Contains(n.running.names, task) {
		return nil
	}
	n.running.stop(h)
	if !n.isOn() {
		return n.Kernel.ReplaceTable(ctx, policy.Table, "")
	}
	enforcer := policy.New(n.Agreement.API.NodeName(), n.Agreement.client(), n.Kernel.ReplaceTable)
	if err := n.installPlugin(); err != nil {
		return fmt.Errorf("installing the CNI plugin for NetworkPolicy: %w", err)
	}
	if err := n.Serve(ctx, n.running.own("answering the CNI plugin"), h.Path(paths.PolicySocket), enforcer, nil); err != nil {
		return err
	}
	n.running.inform(h, "pods and their policies", enforcer.Informers()...)
	return n.running.follow(h, loop{name: task, every: time.Minute, run: func(ctx context.Context) error {
		return faultOf(status.AreaPolicy, false, "pods in a namespace that has a policy don't start until that is mended",
			linesOf(enforcer.Sync(ctx)))
	}}, enforcer.Informers()...)
}

// installPlugin links to this program from the one folder of plugins that is writable under any init.
func (n *NetworkPolicy) installPlugin() error {
	self, err := os.Executable()
	link := filepath.Join(n.Host.Path(paths.UserPlugins), policy.PluginName)
	if target, _ := os.Readlink(link); err != nil || target == self { // Anything else is replaced.
		return err
	}
	return cmp.Or(os.MkdirAll(filepath.Dir(link), 0o755), os.RemoveAll(link), os.Symlink(self, link))
}

// Status describes the service.
func (n *NetworkPolicy) Status() status.Addon {
	addon := status.Addon{Name: "networkPolicy", Area: status.AreaPolicy, On: n.Agreement.Settings().NetworkPolicy}
	if addon.On && !n.isOn() {
		addon.Note = "left to your own pod network"
	}
	return addon
}
