package rollout

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/upgrade/catalog"
)

// serialsName is the ConfigMap in kube-system with the highest serial of each signed catalog that the cluster has
// followed. It outlives any OSUpgrade.
const serialsName, serialsFormat = "monok8s-catalogs", "1"

// checkTrust requires that a followed catalog is signed and not older than one before it, if the nodes trust any keys.
func (c *controller) checkTrust(ctx context.Context, upgrade *v1alpha1.OSUpgrade, source catalog.Catalog) error {
	keys := trustedKeys(c.facts())
	if len(keys) == 0 {
		return nil
	}
	if err := source.CheckSignature(keys); err != nil {
		return retry.Permanent(err)
	}
	configMaps := c.client.ConfigMaps(metav1.NamespaceSystem)
	serials, err := configMaps.Get(ctx, serialsName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		serials, err = configMaps.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: serialsName}, Data: map[string]string{"format": serialsFormat},
		}, metav1.CreateOptions{})
	}
	if err != nil {
		return fmt.Errorf("ConfigMap %s: %w", serialsName, err)
	}
	key := serialKey(upgrade)
	seen, _ := strconv.ParseInt(serials.Data[key], 10, 64) // Without an entry it is zero.
	if source.Serial < seen {
		return retry.Permanent(fmt.Errorf("its serial %d is older than %d, which this cluster has seen; "+
			"if the old content is meant, sign it again", source.Serial, seen))
	} else if source.Serial == seen {
		return nil
	}
	if serials.Data == nil {
		serials.Data = map[string]string{"format": serialsFormat}
	}
	serials.Data[key] = strconv.FormatInt(source.Serial, 10)
	_, err = configMaps.Update(ctx, serials, metav1.UpdateOptions{})
	return err
}

// serialKey is stored, so it must never change. It leaves out a URL's query, which may be a token that changes.
func serialKey(upgrade *v1alpha1.OSUpgrade) string {
	from := upgrade.Spec.Catalog
	place := cmp.Or(image.Redact(from.URL), upgrade.Namespace+"/"+cmp.Or(from.ConfigMapRef, upgrade.Name))
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(place)))
}

// trustedKeys returns those of the control planes. A worker writes its own MonoKSConfig, so its keys count only if no
// control plane has any.
func trustedKeys(f facts) []image.PublicKey {
	var ofControlPlanes, ofWorkers []image.PublicKey
	for _, node := range f.nodes {
		keys := &ofWorkers
		if kube.IsControlPlane(node) {
			keys = &ofControlPlanes
		}
		for _, text := range cmp.Or(f.mirrors[node.Name], new(v1alpha1.MonoKSConfig)).Spec.TrustedReleaseKeys {
			if key, err := image.ParsePublicKey(text); err == nil {
				*keys = append(*keys, key)
			}
		}
	}
	if len(ofControlPlanes) > 0 {
		return ofControlPlanes
	}
	return ofWorkers
}
