//go:build linux

package node

import (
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
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/workload"
)

func (n *node) namespace() string { return n.config.Load().Config.Namespace }

func (n *node) writeControlPlane(ctx context.Context) (err error) {
	cluster := n.cluster.Load()
	if err := cluster.WriteFiles(ctx); err != nil {
		return err
	}
	if err := cluster.WriteKubeletConfig(ctx); err != nil {
		return fmt.Errorf("the kubelet's settings: %w", err)
	}
	n.admin, err = kube.FromKubeconfig(kubeadm.AdminKubeconfig)
	return err
}

func (n *node) startKubelet(context.Context) error {
	if err := os.WriteFile(paths.KubeletRan, nil, 0o644); err != nil {
		return err
	}
	return n.supervisor.Start(n.cluster.Load().Kubelet())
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

func (n *node) finishInit(ctx context.Context) (err error) {
	if err := n.cluster.Load().Finish(ctx); err != nil {
		return err
	}
	n.keepGoodFiles()
	n.own, err = kube.FromKubeconfig(kubeadm.KubeletKubeconfig)
	return err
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

// applyManifests is only for the committed release. Another would undo its objects, and delete some.
func (n *node) applyManifests(ctx context.Context) error {
	if committed, err := n.updater.IsCommitted(); err != nil {
		return err
	} else if !committed {
		n.say("      Slot %s is not the committed one, so its manifests are not applied", n.boot.Slot)
		return nil
	}
	return workload.Apply(ctx, n.admin, paths.SlotManifests, n.namespace())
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

func (n *node) controlPlaneHealthy(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for _, pod := range kubeadm.StaticPods {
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
