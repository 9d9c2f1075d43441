//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/state"
)

func (n *node) namespace() string { return n.config.Load().Config.Namespace }

func (n *node) writeFiles(ctx context.Context) (err error) {
	cluster := n.cluster.Load()
	if err := cluster.Setup().WriteFiles(ctx); err != nil {
		return err
	}
	if err := cluster.Kubelet().WriteConfig(ctx); err != nil {
		return fmt.Errorf("the kubelet's settings: %w", err)
	}
	if !cluster.IsWorker() {
		n.admin, err = cluster.API().Admin()
	}
	return err
}

func (n *node) startKubelet(context.Context) error {
	if err := os.WriteFile(paths.KubeletRan, nil, 0o644); err != nil {
		return err
	}
	return n.supervisor.Start(n.cluster.Load().Kubelet().Service())
}

// ensureKubelet restarts one that runs with other settings.
func (n *node) ensureKubelet(ctx context.Context) error {
	n.controlPlane.Lock()
	defer n.controlPlane.Unlock()
	cluster := n.cluster.Load()
	if err := cluster.Kubelet().WriteConfig(ctx); err != nil {
		return fmt.Errorf("the kubelet's settings: %w", err)
	}
	return errors.Join(n.startKubelet(ctx), n.supervisor.Ensure(cluster.Kubelet().Service()))
}

// apiServerReady covers etcd too, which the API server's readiness includes.
func (n *node) apiServerReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := n.admin.Get(ctx, "/readyz"); err != nil {
		if apierrors.IsInternalError(err) {
			return errors.New("the API server is up but not ready") // Its answer lists fifty checks.
		}
		return fmt.Errorf("the API server doesn't answer: %w", err)
	}
	return nil
}

func (n *node) finishKubeadm(ctx context.Context) (err error) {
	if err := n.noticeUnmarked(ctx); err != nil {
		return err
	}
	if err := n.cluster.Load().Setup().Finish(ctx); err != nil {
		return errors.Join(err, n.checkToken(ctx))
	}
	n.keepGoodFiles()
	n.own, err = kube.FromKubeconfig(state.KubeletKubeconfig)
	return err
}

// noticeUnmarked keeps a control plane whose Node was deleted from coming back as a worker.
func (n *node) noticeUnmarked(ctx context.Context) error {
	if n.isWorker() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// In a cluster that is being formed it may not look yet.
	if node, err := n.admin.Nodes().Get(ctx, n.name(), metav1.GetOptions{}); apierrors.IsNotFound(err) || err == nil && !kube.IsControlPlane(node) {
		return n.cluster.Load().Setup().MarkAgain()
	}
	return nil
}

func (n *node) applyCRDs(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*callTimeout)
	defer cancel()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.namespace()}}
	if _, err := n.admin.Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return n.admin.Apply(ctx, v1alpha1.Manifests())
}

func (n *node) nodeReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	node, err := n.own.Nodes().Get(ctx, n.name(), metav1.GetOptions{})
	if err != nil {
		return err
	}
	return readyInBoot(node, n.updater.BootID)
}

// podsStart is for a worker, whose kubelet is Ready whether or not it can start any.
func (n *node) podsStart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if started, err := n.containers.HasSandbox(ctx); started || err != nil {
		return err
	}
	pods, err := n.own.Pods("").List(ctx, metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed,spec.nodeName=" + n.name()})
	if err == nil && len(pods.Items) > 0 {
		return errors.New("no pod has started in this boot; see `ctl logs kubelet`")
	}
	return err
}

func (n *node) kubernetesHealthy(ctx context.Context) error {
	if n.isWorker() {
		return cmp.Or(n.nodeReady(ctx), n.podsStart(ctx))
	}
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for _, pod := range state.StaticPods {
		if err := n.containers.StaticPodRuns(limited, pod); err != nil {
			return err
		}
	}
	if err := n.apiServerReady(ctx); err != nil {
		return err
	}
	return n.nodeReady(ctx)
}

// readyInBoot doesn't take the word of an earlier boot's kubelet.
func readyInBoot(node *corev1.Node, bootID string) error {
	for _, condition := range node.Status.Conditions {
		if condition.Type != corev1.NodeReady || node.Status.NodeInfo.BootID != bootID {
			continue
		}
		if condition.Status != corev1.ConditionTrue {
			return fmt.Errorf("the kubelet is not ready: %s", condition.Message)
		}
		return nil
	}
	return errors.New("the kubelet has not reported in this boot; see `ctl logs kubelet`")
}
