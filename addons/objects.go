//go:build linux

package addons

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"monok8s.io/monok8s/addons/balancer"
	"monok8s.io/monok8s/addons/metrics"
	"monok8s.io/monok8s/addons/storage"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

// Objects owns what the services need in the cluster: the nodes' rights, the StorageClass and the APIService.
type Objects struct {
	Host      *host.Host
	Agreement *Agreement
}

// Keep is a control plane's step that starts keeping the objects of the services that are on, and deletes the others.
func (o *Objects) Keep(context.Context) error {
	every := o.Agreement.Cluster().Timeout(2 * time.Minute)
	released := false
	o.Host.Tasks.StartLoop(tasks.Loop{
		Name: "keeping the add-ons' objects", StartNow: true, Every: every, Grace: every / 2,
		Downtime: o.Host.Updater().HandingOver,
		Run: func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, 5*host.CallTimeout)
			defer cancel()
			admin, settings := o.Agreement.client(), o.Agreement.Settings()
			var releaseErr error
			if !settings.LoadBalancer && !released {
				releaseErr = balancer.Controller{Client: admin}.ReleaseAll(ctx)
				released = releaseErr == nil
			}
			return errors.Join(releaseErr, syncRoles(ctx, admin, settings),
				storage.SyncClass(ctx, admin, settings.LocalStorage), o.syncMetrics(ctx, admin, settings.Metrics))
		},
	})
	return nil
}

func (o *Objects) syncMetrics(ctx context.Context, admin *kube.Client, wanted bool) error {
	var rival metrics.Rival
	ca, err := os.ReadFile(o.Host.Path(state.CACert))
	if err == nil && wanted {
		rival, err = metrics.FindRival(ctx, admin)
	}
	if err == nil {
		err = metrics.Register(ctx, admin, ca, wanted && rival.Service == "")
	}
	if err == nil && rival.Service != "" && !rival.Registered {
		return status.Fault{
			Area: status.AreaMetrics, Warning: true,
			Detail: "the built-in metrics API has made way for the Service " + rival.Service + ", which has no APIService",
			Advice: "apply that server's manifests once more, or delete it",
		}
	}
	return err
}

// PrepareShutdown withdraws the metrics API if the next boot is of a release that won't serve it. An API that is
// registered and doesn't answer keeps Namespaces from being deleted.
func (o *Objects) PrepareShutdown() error {
	h := o.Host
	if !o.Agreement.Settings().Metrics || h.IsWorker() {
		return nil
	}
	if next, known := h.NextRelease(); !known || next.Formats.Addons > 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), o.Agreement.Cluster().Timeout(5*time.Second))
	defer cancel()
	return o.syncMetrics(ctx, o.Agreement.client(), false)
}

// nodeRole lets every node read some kinds. A node gets that right only while a service needs it.
func nodeRole(name, rules string) string {
	return fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "monok8s:%[1]s"}
rules: %s
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "monok8s:%[1]s"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "monok8s:%[1]s"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}]
`, name, rules)
}

var (
	storageRole  = nodeRole("local-storage", `[{apiGroups: [""], resources: [persistentvolumes], verbs: [list, watch]}]`)
	balancerRole = nodeRole("load-balancer", `[{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}]`)
	policyRole   = nodeRole("network-policy", `[{apiGroups: [""], resources: [pods, namespaces], verbs: [list, watch]},
  {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}]`)
)

// metricsRole lets whoever may view a namespace see its pods' figures.
const metricsRole = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "monok8s:metrics-reader"
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules: [{apiGroups: [metrics.k8s.io], resources: [pods, nodes], verbs: [get, list]}]
`

func syncRoles(ctx context.Context, admin *kube.Client, settings Settings) (err error) {
	for _, role := range []struct {
		manifests string
		wanted    bool
	}{
		{policyRole, settings.NetworkPolicy}, {storageRole, settings.LocalStorage},
		{balancerRole, settings.LoadBalancer}, {metricsRole, settings.Metrics},
	} {
		objects, failure := kube.Parse([]byte(role.manifests))
		if failure == nil && role.wanted {
			failure = admin.ApplyAll(ctx, objects)
		} else if failure == nil {
			failure = admin.DeleteAll(ctx, objects)
		}
		err = errors.Join(err, failure)
	}
	return err
}
