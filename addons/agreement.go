//go:build linux

// Package addons has the agent's components for the built-in cluster services: volumes, load balancers, NetworkPolicy
// and metrics. The work of each service is in a subfolder. No step here waits for a service to work, so none can hold
// up a boot or an upgrade.
package addons

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/jsonfile"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/status"
)

const taskSettings = "following the add-ons' settings"

// Agreement owns the settings that the nodes of a cluster share.
type Agreement struct {
	Host    *host.Host
	Cluster func() kubeadm.Cluster
	API     *kubeapi.Connection
	// Changed runs the services' steps again.
	Changed func()

	mu      sync.Mutex
	known   *record
	running group
}

// Settings returns those in force. All services are off until Start has run.
func (a *Agreement) Settings() Settings {
	a.mu.Lock()
	defer a.mu.Unlock()
	return cmp.Or(a.known, new(record)).settings()
}

// IsKnown reports whether Start has read the settings.
func (a *Agreement) IsKnown() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.known != nil
}

// client returns the admin's on a control plane, so that its services depend on no binding.
func (a *Agreement) client() *kube.Client { return cmp.Or(a.API.Admin(), a.API.Own()) }

// Start is the step that reads the settings, and starts following them. A control plane also publishes its config's.
func (a *Agreement) Start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	a.running.stop(a.Host)
	configMaps := a.client().ConfigMaps(metav1.NamespaceSystem)
	live, err := configMaps.Get(ctx, configMapName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) { // A control plane with an older release grants nothing.
		live = nil
	} else if err != nil {
		return err
	}
	_, _ = a.adopt(live) // The task reports the error.
	informer := kube.NewInformer(configMaps, &corev1.ConfigMap{}, "metadata.name="+configMapName)
	a.running.inform(a.Host, "the add-ons' settings", informer)
	run := func(ctx context.Context) error {
		live, _ := kube.Lookup[*corev1.ConfigMap](informer, metav1.NamespaceSystem, configMapName)
		return a.sync(ctx, live)
	}
	return a.running.follow(a.Host, loop{name: taskSettings, every: 10 * time.Minute, optional: true, run: run}, informer)
}

func (a *Agreement) sync(ctx context.Context, live *corev1.ConfigMap) error {
	r, err := a.adopt(live)
	if _, unreadable := errors.AsType[status.Fault](err); unreadable || a.Host.IsWorker() {
		return err
	}
	configMaps, data := a.API.Admin().ConfigMaps(metav1.NamespaceSystem), map[string]string{configMapKey: r.text()}
	var failure error
	switch {
	case live == nil && r.text() != new(record).text():
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: configMapName}, Data: data}
		_, failure = configMaps.Create(ctx, object, metav1.CreateOptions{})
	case live != nil && live.Data[configMapKey] != r.text():
		next := live.DeepCopy()
		next.Data = data
		_, failure = kube.Change(ctx, configMaps, live, next)
	}
	return errors.Join(err, failure)
}

// adopt puts the settings in force that follow from the ConfigMap, which may be nil, and from this node's config.
func (a *Agreement) adopt(live *corev1.ConfigMap) (r record, err error) {
	file, config := a.Host.Path(paths.Addons), a.Host.Spec().Addons
	var saved record
	_ = jsonfile.Read(file, recordFormat, &saved) // The cluster's record replaces a damaged copy.
	if r = saved; live != nil {
		if r, err = parseRecord(live); err != nil {
			r = saved
		}
	}
	if !a.Host.IsWorker() {
		identity, _ := a.Host.State().Journal().Identity() // The steps before have read it.
		r = r.with(a.API.NodeName(), config, identity != nil && identity.WithAddons && identity.Joined == nil)
	}
	if r.Format = recordFormat; r.text() != saved.text() {
		err = cmp.Or(err, jsonfile.Write(file, r, 0o644))
	}
	var overruled error
	if fields := r.overruled(config); fields != nil {
		overruled = status.Fault{
			Area: status.AreaCluster, Warning: true,
			Detail: "the cluster doesn't follow this node's " + strings.Join(fields, " and "),
			Advice: "the latest change on any control plane counts; remove the field here, or change it on a control plane",
		}
	}
	a.Host.Tasks.Report("the add-ons in the config", overruled)
	a.mu.Lock()
	changed := a.known != nil && !reflect.DeepEqual(a.known.settings(), r.settings())
	a.known = &r
	a.mu.Unlock()
	if changed {
		a.Changed()
	}
	return r, err
}
