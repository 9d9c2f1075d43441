//go:build linux

package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/readiness"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/trial/baseline"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/upgrade"
)

// Assistant does the part of a rollout that takes more rights than the controller and the workers have. It runs on
// every control plane.
type Assistant struct {
	Host  *host.Host
	API   *kubeapi.Connection
	Nodes *kubeapi.Nodes

	upgrades, progresses cache.SharedIndexInformer
	granted              map[types.UID]grant
	watcher              readiness.Watcher
}

// grant is the Secret that an upgrade's Role was last written for.
type grant struct {
	secret string
	at     time.Time
}

// Start is the step that starts its tasks.
func (a *Assistant) Start(context.Context) error {
	admin, tasks := a.API.Admin(), a.Host.Tasks
	a.upgrades = kube.NewInformer(admin.Upgrades(""), &v1alpha1.OSUpgrade{}, "")
	a.progresses = kube.NewInformer(admin.Progresses(""), &v1alpha1.OSUpgradeProgress{}, "")
	a.granted, a.watcher.Logs = map[types.UID]grant{}, readiness.RemoteLogs(admin)
	kubeapi.RunInformer(tasks, "listing the OSUpgrades", a.upgrades)
	kubeapi.RunInformer(tasks, "listing the nodes' progress", a.progresses)
	channel := &channel{host: a.Host, api: a.API, nodes: a.Nodes, upgrades: a.upgrades}
	return errors.Join(
		kubeapi.Follow(tasks, a.upgrades, "keeping the OSUpgrade of spec.updates", channel.keep),
		kubeapi.Follow(tasks, a.upgrades, "letting the nodes read an upgrade's login", a.grantLogins),
		kubeapi.Follow(tasks, a.upgrades, "following a catalog", a.catalogFault),
		kubeapi.Follow(tasks, a.progresses, "running the workers' health checks", a.checkForWorkers),
	)
}

const grantMetadata = `{name: %q, namespace: %q,
  ownerReferences: [{apiVersion: %q, kind: OSUpgrade, name: %q, uid: %q}]}`

const grantText = `
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: %[1]s,
  rules: [{apiGroups: [""], resources: [secrets], resourceNames: [%[2]q], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: %[1]s,
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[3]q},
  subjects: [{kind: Group, name: "system:nodes"}, {kind: User, name: %[4]q},
    {kind: ServiceAccount, name: control-agent, namespace: %[5]q}]}`

// grantLogins lets the nodes and the controller read each Secret that an upgrade names, for as long as that exists.
func (a *Assistant) grantLogins(ctx context.Context) (err error) {
	granted := map[types.UID]grant{}
	for _, u := range kube.Cached[*v1alpha1.OSUpgrade](a.upgrades) {
		last, secret := a.granted[u.UID], u.Spec.CredentialsSecretRef
		name := "monok8s-login-" + string(u.UID)
		var failure error
		switch {
		case last.secret == secret && (secret == "" || time.Since(last.at) < 10*time.Minute):
		case secret == "":
			role := kube.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "Role", Namespace: u.Namespace, Name: name}
			failure, last = a.API.Admin().MergePatch(ctx, role, []byte(`{"rules": null}`)), grant{}
		default:
			metadata := fmt.Sprintf(grantMetadata, name, u.Namespace, v1alpha1.GroupVersion.String(), u.Name, u.UID)
			text := fmt.Appendf(nil, grantText, metadata, secret, name, v1alpha1.ControllerUser, a.Host.Config().Namespace)
			failure, last = a.API.Admin().Apply(ctx, text), grant{secret, time.Now()}
		}
		if failure != nil {
			last, err = a.granted[u.UID], errors.Join(err, failure)
		}
		granted[u.UID] = last
	}
	a.granted = granted
	return err
}

// catalogFault tells `ctl status` what only an OSUpgrade's conditions would say.
func (a *Assistant) catalogFault(context.Context) error {
	var first status.Fault
	for _, u := range kube.Cached[*v1alpha1.OSUpgrade](a.upgrades) {
		for _, kind := range []string{v1alpha1.ConditionCatalogCurrent, v1alpha1.ConditionReported} {
			c := meta.FindStatusCondition(u.Status.Conditions, kind)
			if c == nil || c.Status != metav1.ConditionFalse {
				continue
			}
			if detail := fmt.Sprintf("OSUpgrade %s/%s: %s", u.Namespace, u.Name, c.Message); detail > first.Detail {
				first = status.Fault{
					Area: status.AreaUpgrade, Warning: true, Detail: detail, Advice: "the cluster keeps trying by itself",
				}
			}
		}
	}
	if first.Detail == "" {
		return nil
	}
	return first
}

// checkForWorkers writes the result of a worker's health checks where that worker can read it.
func (a *Assistant) checkForWorkers(ctx context.Context) (err error) {
	for _, p := range kube.Cached[*v1alpha1.OSUpgradeProgress](a.progresses) {
		if p.Status.Phase != v1alpha1.ProgressVerifying || !baseline.NeedAPI(p.Spec.HealthChecks) ||
			a.Nodes.IsControlPlane(p.Spec.NodeName) || !a.Nodes.IsFirstControlPlane() {
			continue
		}
		next := p.DeepCopy()
		next.Status.ClusterChecks = &v1alpha1.ClusterChecks{}
		failure := baseline.CheckWithAPI(ctx, a.API.Admin(), &a.watcher, p.Namespace, p.Spec.HealthChecks)
		if failure != nil {
			next.Status.ClusterChecks.Failure = upgrade.ReasonOf(failure)
		}
		if !equality.Semantic.DeepEqual(p.Status, next.Status) {
			call, cancel := context.WithTimeout(ctx, host.CallTimeout)
			_, failure := kube.Change(call, a.API.Admin().Progresses(p.Namespace), p, next, "status")
			cancel()
			if !apierrors.IsConflict(failure) { // The change that caused it brings the next call.
				err = cmp.Or(err, failure)
			}
		}
	}
	return err
}
