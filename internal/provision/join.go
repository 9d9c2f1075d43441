package provision

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/keys"
)

// Invitation describes a node that will join. Its name and address are optional.
type Invitation struct {
	Role    v1alpha1.ClusterRole
	Node    Node
	Gateway string
	// TTL is how long the node has to join. Zero means no limit.
	TTL time.Duration
}

// Invite creates a token, and returns the config with which a node joins.
func Invite(ctx context.Context, admin *kube.Client, i Invitation) ([]byte, error) {
	planes, err := controlPlanes(ctx, admin)
	if err != nil {
		return nil, err
	}
	endpoint, ca, err := kubeadm.ReadClusterInfo(ctx, admin)
	if err != nil {
		return nil, err
	}
	hash, err := keys.Hash(ca)
	if err != nil {
		return nil, err
	}
	c := configLike(planes[0].mirror, i.Role)
	c.Spec.APIServerEndpoint, c.Spec.BootstrapToken, c.Spec.DiscoveryTokenCACertHash = endpoint, newToken(), hash
	// Validate the config before creating a token for it.
	if _, err := render(c, i.Node, i.Gateway); err != nil {
		return nil, err
	}
	token, err := createToken(ctx, admin, c.Spec.BootstrapToken, i.TTL)
	if err == nil && i.Role == v1alpha1.RoleControlPlane {
		c.Spec.ControlPlaneCertKey, err = offerKeys(ctx, admin, token)
	}
	if err != nil {
		return nil, err
	}
	return render(c, i.Node, i.Gateway)
}

// configLike returns a config with the settings of model that all nodes of a cluster share.
func configLike(model *v1alpha1.MonoKSConfig, role v1alpha1.ClusterRole) *v1alpha1.MonoKSConfig {
	c := &v1alpha1.MonoKSConfig{TypeMeta: metav1.TypeMeta{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: "MonoKSConfig",
	}}
	c.Namespace, c.Spec = model.Namespace, v1alpha1.MonoKSConfigSpec{
		ClusterRole: role, InitControlPlane: new(false),
		PodSubnet: model.Spec.PodSubnet, ServiceSubnet: model.Spec.ServiceSubnet,
		CNIPlugin: model.Spec.CNIPlugin, TrustedReleaseKeys: model.Spec.TrustedReleaseKeys,
	}
	if _, port, err := net.SplitHostPort(model.Spec.RemoteControlAddress); err == nil {
		c.Spec.RemoteControlAddress = ":" + port
	}
	if role == v1alpha1.RoleControlPlane {
		c.Spec.VirtualIP, c.Spec.AllowSchedulingOnControlPlane = model.Spec.VirtualIP, model.Spec.AllowSchedulingOnControlPlane
		// A restore on that node installs the add-ons from its own config.
		c.Spec.DisableKubeProxy = model.Spec.DisableKubeProxy
		c.Spec.KubeProxyNodePortAddresses = model.Spec.KubeProxyNodePortAddresses
	}
	return c
}

// createToken creates a bootstrap token's Secret, as kubeadm would.
func createToken(ctx context.Context, admin *kube.Client, token string, ttl time.Duration) (*corev1.Secret, error) {
	id, secret, _ := strings.Cut(token, ".")
	data := map[string]string{
		"token-id": id, "token-secret": secret, "description": "Made by ctl join-config",
		"usage-bootstrap-authentication": "true", "usage-bootstrap-signing": "true",
		"auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
	}
	if ttl > 0 {
		data["expiration"] = time.Now().Add(ttl).UTC().Format(time.RFC3339)
	}
	object := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "bootstrap-token-" + id}, Type: corev1.SecretTypeBootstrapToken, StringData: data,
	}
	return admin.Secrets(metav1.NamespaceSystem).Create(ctx, object, metav1.CreateOptions{})
}

// offerKeys makes the control planes upload the cluster's keys for as long as token lasts, and returns the key that
// decrypts them. Overlapping invitations share one key.
func offerKeys(ctx context.Context, admin *kube.Client, token *corev1.Secret) (key string, err error) {
	secrets := admin.Secrets(metav1.NamespaceSystem)
	stale, err := secrets.Get(ctx, kubeadm.UploadedKeys, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return "", err
	}
	owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Secret", Name: token.Name, UID: token.UID}
	offer, err := secrets.Get(ctx, kubeadm.OfferedKeys, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		random := make([]byte, 32)
		_, _ = rand.Read(random) // It never fails.
		offer, err = secrets.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: kubeadm.OfferedKeys, OwnerReferences: []metav1.OwnerReference{owner}},
			Data:       map[string][]byte{kubeadm.KeyOfOffer: hex.AppendEncode(nil, random)},
		}, metav1.CreateOptions{})
	} else if err == nil {
		offer.OwnerReferences = append(offer.OwnerReferences, owner)
		offer, err = secrets.Update(ctx, offer, metav1.UpdateOptions{})
	}
	if err != nil {
		return "", err
	}
	return string(offer.Data[kubeadm.KeyOfOffer]), retry.Every(500*time.Millisecond).Do(ctx, func() error {
		uploaded, err := secrets.Get(ctx, kubeadm.UploadedKeys, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && uploaded.ResourceVersion == stale.ResourceVersion {
			return errors.New("no control plane has offered the cluster's keys; `ctl status` there says why")
		}
		return err
	})
}

// controlPlane is a control plane's Node, and the MonoKSConfig that it publishes.
type controlPlane struct {
	node   *corev1.Node
	mirror *v1alpha1.MonoKSConfig
}

// controlPlanes returns the control planes that are Ready. It fails if there is none.
func controlPlanes(ctx context.Context, admin *kube.Client) (planes []controlPlane, err error) {
	nodes, err := admin.Nodes().List(ctx, metav1.ListOptions{LabelSelector: kube.LabelControlPlane})
	if err != nil {
		return nil, fmt.Errorf("reaching the cluster: %w", err)
	}
	for i := range nodes.Items {
		node := &nodes.Items[i]
		mirrors, err := mirrorsOf(ctx, admin, node.Name)
		if err != nil {
			return nil, err
		}
		if len(mirrors) > 0 && !kube.IsDown(node) {
			planes = append(planes, controlPlane{node, &mirrors[0]})
		}
	}
	if planes == nil {
		return nil, errors.New("the cluster has no monok8s control plane that is Ready")
	}
	return planes, nil
}

func mirrorsOf(ctx context.Context, admin *kube.Client, node string) ([]v1alpha1.MonoKSConfig, error) {
	mirrors, err := admin.Configs("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + node})
	if err != nil {
		return nil, err
	}
	return mirrors.Items, nil
}
