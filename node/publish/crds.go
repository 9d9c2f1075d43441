//go:build linux

package publish

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

var ownObjects = sync.OnceValues(func() ([]kube.Object, error) { return kube.Parse(v1alpha1.Manifests()) })

// CRDs owns the project's kinds in the cluster, with their policies and RBAC, and the config's namespace.
type CRDs struct {
	Host    *host.Host
	Cluster func() kubeadm.Cluster
	API     *kubeapi.Connection
}

// Apply is the step that puts them in the cluster, and starts the task that brings back any that are deleted.
func (c *CRDs) Apply(ctx context.Context) error {
	err := c.apply(ctx)
	if err != nil && !isRuleFault(err) {
		return err
	}
	every := c.Cluster().Timeout(2 * time.Minute)
	c.Host.Tasks.StartLoop(tasks.Loop{
		Name: "keeping the CRDs", Run: c.apply, Failed: err, Every: every, Downtime: c.Host.Updater().HandingOver,
		Retry: retry.Backoff{First: 5 * time.Second, Max: every / 4}, Grace: every / 2,
	})
	return nil
}

func (c *CRDs) apply(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*host.CallTimeout)
	defer cancel()
	objects, err := ownObjects()
	if err != nil {
		return err
	}
	admin, namespace := c.API.Admin(), c.Host.Config().Namespace
	_, err = admin.Namespaces().Get(ctx, namespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		object := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}
		_, err = admin.Namespaces().Create(ctx, object, metav1.CreateOptions{})
	}
	if apierrors.IsAlreadyExists(err) {
		err = nil
	}
	return cmp.Or(explainRule(admin.ApplyAll(ctx, objects)), explainRule(err))
}

func explainRule(err error) error {
	return kubeapi.ExplainRule(err, "the node's own work", "the user monok8s:agent and the group system:nodes")
}

// isRuleFault reports whether an error came from explainRule. Such a fault must not hold up a boot: it would stop the
// backups, and fail the trial of the very release that removes the rule.
func isRuleFault(err error) bool {
	_, is := errors.AsType[status.Fault](err)
	return is
}
