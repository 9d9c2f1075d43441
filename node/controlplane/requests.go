//go:build linux

package controlplane

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/upgrade/turn"
)

// Requests does what the controller and ctl ask for, because only a control plane can do it.
// They ask with an annotation on its Node, or with a Secret.
type Requests struct {
	Host    *host.Host
	Cluster func() kubeadm.Cluster
	API     *kubeapi.Connection
	Nodes   *kubeapi.Nodes
	Etcd    *Etcd
	Lock    Lock

	uploadedOffer string // the resource version of the Secret
	uploadedAt    time.Time
}

// Serve is the step that starts answering them.
func (r *Requests) Serve(context.Context) error {
	secrets := r.API.Admin().Secrets(metav1.NamespaceSystem)
	offers := kube.NewInformer(secrets, &corev1.Secret{}, "metadata.name="+kubeadm.OfferedKeys)
	kubeapi.RunInformer(r.Host.Tasks, "watching for an offer of the cluster's keys", offers)
	return errors.Join(
		r.Nodes.Follow("upgrading kube-proxy and CoreDNS", r.upgradeAddons),
		r.Nodes.Follow("removing a member of etcd", r.removeMember),
		kubeapi.Follow(r.Host.Tasks, offers, "offering the cluster's keys", func(ctx context.Context) error {
			if offer, found := kube.Lookup[*corev1.Secret](offers, metav1.NamespaceSystem, kubeadm.OfferedKeys); found {
				return r.uploadKeys(ctx, offer)
			}
			return nil
		}),
	)
}

func (r *Requests) upgradeAddons(ctx context.Context) error {
	to := r.Nodes.OwnAnnotation(turn.AddonsOrdered)
	if to == r.Nodes.OwnAnnotation(turn.AddonsDone) || to != r.Host.Release.Kubernetes.Version.String() {
		return nil
	}
	if err := r.checkAPIServersAt(ctx, to); err != nil {
		return err
	}
	return r.Lock.Do(ctx, func() error {
		r.Host.Say("Taking kube-proxy and CoreDNS to %s", to)
		if err := r.Cluster().Upgrade().Addons(ctx); err != nil {
			return err
		}
		return r.API.Annotate(ctx, kube.Annotations{turn.AddonsDone: to})
	})
}

// checkAPIServersAt is needed because kubeadm skips the add-ons, and succeeds, while any API server has another
// version. The pod of a node that was removed lingers for a minute.
func (r *Requests) checkAPIServersAt(ctx context.Context, version string) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	apiServers := metav1.ListOptions{LabelSelector: "component=kube-apiserver,tier=control-plane"}
	pods, err := r.API.Admin().Pods(metav1.NamespaceSystem).List(ctx, apiServers)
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

func (r *Requests) removeMember(ctx context.Context) error {
	name := r.Nodes.OwnAnnotation(turn.RemoveMember)
	if name == "" {
		return nil
	}
	answer := kube.Annotations{turn.RemoveMember: "", turn.RemoveFailed: ""}
	if err := r.Cluster().Etcd().Remove(ctx, name); err != nil {
		answer[turn.RemoveFailed] = err.Error()
	} else {
		r.Host.Say("%s is no longer a member of etcd", name)
		_ = r.Etcd.refresh(ctx) // Its own task does the same soon, and reports a failure.
	}
	return r.API.Annotate(ctx, answer)
}

// uploadKeys renews kubeadm's upload of the keys, which lasts two hours, for as long as the offer exists.
func (r *Requests) uploadKeys(ctx context.Context, offer *corev1.Secret) error {
	if r.uploadedOffer == offer.ResourceVersion && time.Since(r.uploadedAt) < time.Hour {
		return nil
	}
	if err := r.Cluster().Setup().UploadKeys(ctx, string(offer.Data[kubeadm.KeyOfOffer])); err != nil {
		return err
	}
	r.uploadedOffer, r.uploadedAt = offer.ResourceVersion, time.Now()
	return nil
}
