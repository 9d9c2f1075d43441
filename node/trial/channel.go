//go:build linux

package trial

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
)

const (
	// channelName is that of the OSUpgrade, and of the Secret with its login.
	channelName = "monok8s-updates"
	// These annotations say whose config the OSUpgrade comes from, and which settings it had.
	fromNode, fromSettings = "monok8s.io/from-node", "monok8s.io/from-settings"
	channelManager         = "monok8s-config"
)

var upgradeKind = v1alpha1.GroupVersion.WithKind("OSUpgrade")

// channel keeps the OSUpgrade that spec.updates asks for. Of several control planes that ask, the first one's counts.
type channel struct {
	host     *host.Host
	api      *kubeapi.Connection
	nodes    *kubeapi.Nodes
	upgrades cache.SharedIndexInformer

	// login is the one that this agent has stored.
	login string
}

func (c *channel) keep(ctx context.Context) error {
	if !c.upgrades.HasSynced() {
		return nil
	}
	admin, self, namespace, wanted := c.api.Admin(), c.api.NodeName(), c.host.Config().Namespace, c.host.Spec().Updates
	upgradeRef := kube.Ref{Namespace: namespace, Name: channelName}
	upgradeRef.APIVersion, upgradeRef.Kind = upgradeKind.ToAPIVersionAndKind()
	live, found := kube.Lookup[*v1alpha1.OSUpgrade](c.upgrades, namespace, channelName)
	if !found {
		live, c.login = new(v1alpha1.OSUpgrade), ""
	}
	switch owner := live.Annotations[fromNode]; {
	case wanted.CatalogURL == "" && owner == self:
		return admin.Delete(ctx, upgradeRef, live.UID)
	case wanted.CatalogURL == "" || owner != self && c.nodes.IsControlPlane(owner):
		return nil
	}
	spec := config.UpgradeOf(wanted)
	if wanted.CatalogLogin != "" {
		spec.CredentialsSecretRef = channelName
	}
	settings, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	hash := fmt.Sprintf("%.8x", sha256.Sum256(append(settings, self...)))
	if live.Annotations[fromSettings] != hash {
		// An apply leaves the fields that the user has added, such as paused and retry.
		return c.apply(ctx, upgradeRef, &v1alpha1.OSUpgrade{
			TypeMeta: metav1.TypeMeta{APIVersion: upgradeRef.APIVersion, Kind: upgradeRef.Kind},
			ObjectMeta: metav1.ObjectMeta{
				Namespace: namespace, Name: channelName, Annotations: map[string]string{fromNode: self, fromSettings: hash},
			},
			Spec: spec,
		})
	}
	if wanted.CatalogLogin == c.login || wanted.CatalogLogin == "" {
		return nil
	}
	return c.storeLogin(ctx, live, wanted.CatalogLogin)
}

func (c *channel) storeLogin(ctx context.Context, owner *v1alpha1.OSUpgrade, login string) error {
	secret := &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: owner.Namespace, Name: channelName},
		Data:       map[string][]byte{"token": []byte(login)},
	}
	secret.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, upgradeKind)}
	if user, password, found := strings.Cut(login, ":"); found {
		secret.Data = map[string][]byte{"username": []byte(user), "password": []byte(password)}
	}
	err := c.apply(ctx, kube.Ref{APIVersion: "v1", Kind: "Secret", Namespace: secret.Namespace, Name: secret.Name}, secret)
	if err == nil {
		c.login = login
	}
	return err
}

func (c *channel) apply(ctx context.Context, ref kube.Ref, object metav1.Object) error {
	text, err := json.Marshal(object)
	return errors.Join(err, c.api.Admin().ApplyObject(ctx, kube.Object{Ref: ref, JSON: text}, channelManager))
}
