//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/uptime"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/upgrade/turn"
)

// serveCluster does what the controller and ctl can't do from outside a control plane.
func (n *node) serveCluster(ctx context.Context) error {
	ordered := func(key string) string {
		if node, ok := kube.Lookup[*corev1.Node](n.nodes, "", n.name()); ok {
			return node.Annotations[key]
		}
		return ""
	}
	offers := kube.NewInformer(n.admin.Secrets(metav1.NamespaceSystem), &corev1.Secret{}, "metadata.name="+kubeadm.OfferedKeys)
	n.background.Go(func() { offers.RunWithContext(ctx) })
	var last upload
	return errors.Join(
		n.whenChanged(ctx, n.nodes, "upgrading kube-proxy and CoreDNS", func() error {
			return n.upgradeAddons(ctx, ordered(turn.AddonsOrdered), ordered(turn.AddonsDone))
		}),
		n.whenChanged(ctx, n.nodes, "removing a member of etcd", func() error { return n.removeMember(ctx, ordered(turn.RemoveMember)) }),
		n.whenChanged(ctx, offers, "offering the cluster's keys", func() error {
			offer, ok := kube.Lookup[*corev1.Secret](offers, metav1.NamespaceSystem, kubeadm.OfferedKeys)
			if !ok {
				return nil
			}
			return n.offerKeys(ctx, offer, &last)
		}),
	)
}

func (n *node) upgradeAddons(ctx context.Context, to, done string) error {
	if to == done || to != n.release.Kubernetes.Version.String() {
		return nil
	}
	if err := n.apiServersAt(ctx, to); err != nil {
		return err
	}
	n.controlPlane.Lock()
	defer n.controlPlane.Unlock()
	n.say("Taking kube-proxy and CoreDNS to %s", to)
	if err := n.cluster.Load().Upgrade().Addons(ctx); err != nil {
		return err
	}
	return n.annotate(ctx, kube.Annotations{turn.AddonsDone: to})
}

// apiServersAt is asked because kubeadm skips the add-ons, and succeeds, while any has
// another version. The pod of a node that was removed lingers for a minute.
func (n *node) apiServersAt(ctx context.Context, version string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	pods, err := n.admin.Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "component=kube-apiserver,tier=control-plane"})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if !strings.HasSuffix(pod.Spec.Containers[0].Image, ":"+version) {
			return fmt.Errorf("the pod %s is not of %s yet", pod.Name, version)
		}
	}
	return nil
}

func (n *node) removeMember(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	answer := kube.Annotations{turn.RemoveMember: "", turn.RemoveFailed: ""}
	if err := n.cluster.Load().Etcd().Remove(ctx, name); err != nil {
		answer[turn.RemoveFailed] = err.Error()
	} else {
		n.say("%s is no longer a member of etcd", name)
		_ = n.lookAtEtcd(ctx) // The next look would do.
	}
	return n.annotate(ctx, answer)
}

func (n *node) annotate(ctx context.Context, changes kube.Annotations) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return n.own.Annotate(ctx, n.name(), changes)
}

// upload is the last of the cluster's keys: for which version of the offer, and at which uptime.
type upload struct {
	offer string
	at    time.Duration
}

// offerKeys renews kubeadm's upload, which lasts two hours, for as long as the offer does.
func (n *node) offerKeys(ctx context.Context, offer *corev1.Secret, last *upload) error {
	if last.offer == offer.ResourceVersion && uptime.Now()-last.at < time.Hour {
		return nil
	}
	err := n.cluster.Load().Setup().UploadKeys(ctx, string(offer.Data[kubeadm.KeyOfOffer]))
	if err == nil {
		*last = upload{offer.ResourceVersion, uptime.Now()}
	}
	return err
}
